#pragma once

#include "score/candidate_ranker.h"
#include "score/model_input.h"

namespace din {

struct RankOptions {
  Index top = 0;
  bool excludes_seen = false;
  std::vector<std::string> kept;  // of the rows
  BlendOverrides blend;
};

/// For a caller who has rows and no log, this pairs each row with every row of a catalogue, which it holds in memory.
/// The catalogue supplies the columns that describe the item, and any other that the input lacks.
class RowRanker {
 public:
  /// Reads the catalogue. Throws InputError.
  RowRanker(const LoadedModel& model, const OpenRecords& rows, const OpenRecords& candidates,
            const RankOptions& options, ThreadPool& pool);

  /// The caller reads it.
  ModelInput& input() { return input_; }
  const ModelInput& catalogue() const { return *catalogue_; }
  std::string_view item(Index place) const;
  /// Returns a warning if din_prepare may have cut seen items out of a history in the input's chunk, or else nothing.
  std::string doubt_about_seen() const;

  /// For some rows of the input's chunk: the best places in the catalogue. `earlier_rows` came before
  /// the chunk.
  std::vector<Recommendation> best(Scorer& scorer, Index first, Index end, Index earlier_rows) const;

 private:
  /// Where one of the model's row features comes from.
  struct Source {
    bool in_catalogue;
    Index column;
  };

  Schema input_schema(const SavedModel& model) const;
  void open_catalogue(const SavedModel& model, const OpenRecords& open, ThreadPool& pool);
  /// The sorted codes of the items in a row's histories, if those are to be left out.
  std::vector<std::uint32_t> seen_by(Index row) const;

  const LoadedModel& model_;
  RankOptions options_;
  InputColumns row_features_;
  Index item_;             // among them
  Index own_columns_;      // that the input may have. After them comes a bag for each history of items
  Index prepared_length_;  // at which din_prepare cut the histories, or 0. If it did, its list of seen items is the
                           // last bag
  ModelInput input_;
  std::optional<ModelInput> catalogue_;
  std::vector<Source> sources_;
};

}  // namespace din
