#pragma once

#include <numeric>
#include <optional>

#include "data/rows/row_reader.h"
#include "score/saved_model.h"

namespace din {

/// Rows for a saved model, a chunk at a time, in memory that does not grow with their number.
class ModelInput {
 public:
  static constexpr Index kChunkBlocks = 16;
  static constexpr Index kAllBlocks = std::numeric_limits<Index>::max();

  /// Throws InputError if the source lacks a column, or is empty without even a header.
  ModelInput(const SavedModel& model, const OpenRecords& open, const Schema& schema, const RowOptions& options,
             ThreadPool& pool);

  /// From now on, the codes and bags of `earlier`'s chunk are valid in each of ours. It must last, and read no more.
  void continue_from(const ModelInput& earlier);

  /// Replaces the chunk. False at the end.
  bool read(Index blocks = kChunkBlocks);
  void skip(Index blocks) { reader_.skip(blocks); }

  const Dataset& rows() const { return *rows_; }
  const RowMaps& maps() const { return maps_; }
  const Vocabularies& dictionaries() const { return dictionaries_; }
  /// The row's kept cells, packed.
  std::string_view kept(Index row) const { return kept_.empty() ? std::string_view() : kept_[row]; }

  const RecordSource& source() const { return reader_.source(); }
  const RowPlan& plan() const { return reader_.plan(); }

  /// Returns a warning for each table whose vocabulary lacks many of the ids so far, and for each column that has been
  /// empty, or whose items have been unknown, in all rows.
  std::vector<std::string> suspicions() const;

  /// Returns how many ids have been read so far, and how many of them the model lacks.
  std::pair<Index, Index> count_ids() const {
    return {std::accumulate(all_ids_.begin(), all_ids_.end(), Index{0}),
            std::accumulate(unknown_ids_.begin(), unknown_ids_.end(), Index{0})};
  }

 private:
  void note_row_features();

  const TableIndexes& tables_;
  ThreadPool& pool_;
  RowReader reader_;
  const ModelInput* earlier_ = nullptr;
  Vocabularies dictionaries_;
  RowMaps maps_;
  std::optional<Dataset> rows_;
  std::vector<std::string> kept_;
  std::vector<Index> unknown_ids_;  // by table, like the next; empty ids do not count
  std::vector<Index> all_ids_;
  Index rows_read_ = 0;
  std::vector<bool> has_value_;  // by row feature, like the next
  std::vector<bool> has_known_id_;
};

/// For callers that need neither labels nor groups.
inline const RowOptions kInputsAlone{.needs_labels = false, .reads_labels = false};

/// Returns `options` with the model's list separators, derived columns and rule for ids, and then with `flags`.
ReadOptions options_for_model(ReadOptions options, const TableFlags& flags, const Config& model);
/// Opens a file with those.
OpenRecords file_opener(const std::string& path, const ReadOptions& options, const Config& model,
                        const TableFlags& flags = {});

}  // namespace din
