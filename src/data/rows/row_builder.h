#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/formats/source.h"
#include "data/rows/dataset.h"

namespace din {

/// Which rows of a file a reader keeps, when some groups are held out for validation.
/// A hash of the group's id decides, so the split is the same for every seed and row order.
struct Holdout {
  double fraction = 0;
  bool keep_held_out = false;
};

struct RowOptions {
  bool needs_labels = true;   // if not, a label may be empty or absent, and is then NaN
  bool keeps_groups = false;  // if the file has them
  Holdout holdout;
  bool skips_bad_rows = false;
  bool reads_labels = true;
  std::vector<std::string> kept;  // columns that pass through as text
};

struct SkippedRows {
  static constexpr std::size_t kShown = 3;

  Index count = 0;
  std::vector<std::string> first;  // their errors

  void add(const SkippedRows& later);
};

/// The columns that a schema needs from a file: labels, group, request and weight as needed, the row features, each
/// history's lists, and the kept ones.
struct RowPlan {
  RowPlan(Schema read, const RowOptions& how);

  Schema schema;
  RowOptions options;
  std::vector<WantedColumn> wanted;
  std::vector<std::size_t> labels;  // by task, or empty if they are not read
  std::optional<std::size_t> request;
  std::optional<std::size_t> group;
  std::optional<std::size_t> weight;
  std::size_t first_feature;
  InputColumns row_features;
  std::vector<InputColumns> lists;
};

/// Turns the records of one block into rows. It knows what a history is, and no file format.
///
/// Builders run side by side and only read the shared dictionaries. An id that these lack gets a provisional code;
/// admit() then gives the real ones, block after block, so ids are numbered as one thread would.
class RowBuilder : public RecordSink {
 public:
  RowBuilder(const RowPlan& plan, const Vocabularies& known);

  void add(Record& record) override;
  void reject(const InputError& error) override;

  /// Adds the new ids to `vocabularies`, which are those given as `known`, and corrects the rows.
  void admit(Vocabularies& vocabularies);
  RowBuffer& rows() { return rows_; }
  /// Each row's kept cells, packed.
  std::vector<std::string>& kept() { return kept_; }
  const SkippedRows& skipped() const { return skipped_; }

 private:
  /// An id whose code is still to be looked up, and where that goes.
  struct Pending {
    std::string_view id;
    IdKey key;
    const InputColumn* column;
    std::size_t cell;
    OwnedArray<std::uint32_t>* words;
    std::size_t at;
  };

  void build(Record& record);
  bool keeps(Record& record);
  void add_labels(Record& record);
  bool repeat_history(const Record& record, std::size_t history, std::size_t first_cell);
  void add_history(Record& record, std::size_t history, std::size_t first_cell);
  void add_value(Record& record, const InputColumn& column, std::size_t cell, Cell value,
                 OwnedArray<std::uint32_t>& words);
  void add_id(const Record& record, const InputColumn& column, std::size_t cell, Cell value,
              OwnedArray<std::uint32_t>& words);
  std::uint32_t new_code(Record& record, Pending id);

  const RowPlan& plan_;
  const Vocabularies& known_;
  Vocabularies fresh_;
  RowBuffer rows_;
  std::vector<std::string> kept_;
  SkippedRows skipped_;
  std::unique_ptr<RowBuilder> trial_;  // when skipping: it tries each row first, so that a bad one leaves no trace
  std::vector<Pending> pending_;
  std::vector<std::optional<std::string>> texts_before_;  // by cell: a history's field in the row before, if text
  Index line_before_ = -1;                                // of that row
  std::vector<Cells> field_storage_;
  std::vector<std::span<const Cell>> fields_;
  Cells bag_storage_;
};

}  // namespace din
