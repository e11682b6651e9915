#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/optimizer.h"
#include "io/files.h"
#include "layers/combine.h"

namespace din {

enum class TableType { kVocab, kHash, kMultihash };
enum class Placement { kAuto, kDevice, kHost, kSharded };

/// How a table's rows learn.
struct RowTraining {
  bool frozen = false;
  UpdateRule rule;
  double l2 = 0;  // mini-batch aware: a row that a batch names gets l2 / (its count in training) * weights as gradient
  double decay = 0;    // the share that every row loses at every step
  double average = 0;  // as OptimizerSpec::average

  bool operator==(const RowTraining&) const = default;
};

struct TableSpec {
  std::string name;
  TableType type = TableType::kVocab;
  Index dim = 18;
  double init_std = 0.01;
  Placement placement = Placement::kAuto;
  RowTraining training;
  Index bits = 32;       // of each weight, as a saved model has them
  double half_life = 0;  // in epochs; if positive, it decides training.decay

  Index rows = 0;  // if positive, ids are hashed, and there is no vocabulary

  Index parts = 1;
  Combine combine = Combine::kConcat;
  std::optional<double> compression;  // infinite for the smallest parts that tell all ids apart
  std::vector<Index> sizes;           // of the parts, if given

  // Which ids the vocabulary has: those that `size` or a file lists, or else those that training shows often enough.
  Index size = 0;
  Path vocabulary;
  Index min_count = 1;
  std::optional<Index> max_size;
  std::optional<Index> evict_after;
  Path vectors;
  double id_dropout = 0;

  bool hashed() const { return rows > 0; }
  bool has_quotients() const { return type == TableType::kMultihash && !hashed(); }
  bool lists_its_ids() const { return size > 0 || !vocabulary.empty(); }
  /// Of a stored row.
  Index width() const { return combine == Combine::kConcat ? dim / parts : dim; }
};

inline const std::vector<std::string> kTableTypeNames{"vocab", "hash", "multihash"};

}  // namespace din
