#pragma once

#include <array>
#include <optional>
#include <string>

#include "data/rows/catalogue.h"
#include "data/rows/row_reader.h"
#include "data/rows/synthetic.h"

namespace din {

enum Split { kTrain, kValid, kTest };
inline constexpr std::array kSplits{kTrain, kValid, kTest};
inline constexpr std::array<const char*, 3> kSplitNames{"train", "valid", "test"};

/// data.source has this text in the config of the rows that din_prepare --config has written.
inline constexpr const char* kMarkOfWrittenRows = "Rows that din_prepare --config wrote.";

struct CacheSpec {
  enum Use { kIfLarge, kAlways, kNever };

  Use use = kIfLarge;
  Path folder;        // where its own folder goes
  bool keeps = true;  // if not, a new one lasts only as long as its rows are in use
};

struct DataSpec {
  ReadOptions read;           // its format may also be "synthetic"
  Path folder;                // where relative paths start
  std::array<Path, 3> files;  // by Split; empty for none
  double valid_fraction = 0;
  bool skips_bad_rows = false;
  bool keeps_training_groups = false;
  bool names_id_rule = false;       // If not, a run that goes on from stored weights takes theirs.
  bool names_outlier_rule = false;  // The same holds here.
  bool monitors_groups = false;
  std::vector<std::string> known_before;  // These columns are no leaks, however much they say of a label.
  std::vector<ColumnSetting> paddings;    // Each has a list's filler, or kNoPadding.
  CacheSpec cache;
  std::string source;  // where the files come from, shown when one is missing
  SyntheticSpec synthetic;

  bool is_synthetic() const { return read.format == "synthetic"; }
  Index synthetic_rows(Split split) const {
    return std::array{synthetic.train_rows, synthetic.valid_rows, synthetic.test_rows}[split];
  }
  bool has(Split split) const { return is_synthetic() ? synthetic_rows(split) > 0 : !files[split].empty(); }
};

/// A column that need not be an input, for the rows of one split.
struct KeptColumn {
  std::string name;
  Vocabulary values;
  std::vector<std::uint32_t> codes;  // For each row, its value's number, or 0 if it is empty.
};

struct Splits {
  struct Part {
    Dataset rows;
    IdCounts counts;  // as long as the dictionaries were when it had been read
    SkippedRows skipped;
  };

  /// A task of a log whose outcome is not known yet for many of the newest rows.
  struct LateTask {
    Index task;
    double rate;  // that those will come to
    Index open_rows;
  };

  /// The validation rows of an update are its new rows, and the training rows have them too.
  struct Update {
    std::vector<std::int32_t> validation_twins;       // By training row: its number among the new rows, or -1.
    Index rows_of_whole_log;                          // of which the training rows are a sample
    std::vector<std::optional<Vocabulary>> live_ids;  // by table, where the log can tell which ids have died
  };

  Vocabularies dictionaries;        // of all splits, the training rows' ids first
  std::vector<Index> training_ids;  // by table: how many those are
  std::array<std::optional<Part>, 3> parts;
  std::vector<KeptColumn> report_columns;  // of the test rows, or else the validation rows
  std::vector<LateTask> late_tasks;
  std::map<std::string, Index> log_notes;  // For a log: how many lines were dropped, joined or left alone, by cause.
  std::array<std::optional<double>, 3> item_rate_auc;  // For a log: that of the item's click rate up to each row.
  std::shared_ptr<const Catalogue> catalogue;          // for a shortlist
  std::optional<Update> update;
  std::string trained_until;  // For a log with times: the moment after its last training row, as text.

  const Dataset& train() const { return parts[kTrain]->rows; }
  /// Null if there is no such split.
  const Dataset* rows(Split split) const { return parts[split] ? &parts[split]->rows : nullptr; }
  std::size_t bytes() const;
  /// Frees the dictionaries and the counts.
  void forget_ids();
};

/// From the cache, if there is one that is up to date. Throws InputError for a bad line, an empty split, or training
/// rows of one class.
Splits load_splits(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool);

/// Reads a split again for those columns. Returns none if there is no such split.
std::vector<KeptColumn> read_kept_columns(const DataSpec& spec, const Schema& schema, std::size_t tables, Split split,
                                          const std::vector<std::string>& names, ThreadPool& pool);

}  // namespace din
