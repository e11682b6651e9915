#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/thread_pool.h"
#include "data/dataset.h"
#include "data/synthetic.h"
#include "data/vocabulary.h"

namespace din {

enum Split { kTrain, kValid, kTest };
inline constexpr std::array<const char*, 3> kSplitNames{"train", "valid", "test"};

struct DataSpec {
  std::string format;  // empty: each file's extension decides
  std::string encoding = "utf-8";
  std::array<Path, 3> files;  // by Split; empty for none
  double valid_fraction = 0;
  std::string source;  // where the files come from, shown when one is missing
  SyntheticSpec synthetic;

  Index synthetic_rows(Split split) const {
    return std::array{synthetic.train_rows, synthetic.valid_rows, synthetic.test_rows}[split];
  }
  bool has(Split split) const { return format == "synthetic" ? synthetic_rows(split) > 0 : !files[split].empty(); }
};

/// A split's text, or null if the spec has no such split. Throws InputError if its file cannot be read.
std::unique_ptr<TextSource> open_split(const DataSpec& spec, Split split);

struct Splits {
  Vocabularies vocabularies;  // of the training rows alone
  Dataset train;
  std::optional<Dataset> valid;
  std::optional<Dataset> test;

  std::size_t bytes() const;
};

/// Throws InputError for a bad line, an empty split, or training rows of one class.
Splits load_splits(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool);

}  // namespace din
