#pragma once

#include "data/events/training_rows.h"
#include "score/recommender.h"

namespace din {

/// Where each of a split's held-out clicks stands in the whole catalogue, once what its user had seen is left out.
struct CatalogueRanks {
  Ranks of_model;
  Ranks of_shortlist;  // before any ranker
  double coverage;     // the share of the catalogue that is in some top K, for the first K of report.top

  NamedFigures figures(const std::vector<Index>& tops) const;
};

/// Asks a Recommender for the lists of a job's held-out clicks, so that the figures are those of din_score --top.
class RankingValidator {
 public:
  RankingValidator(const ModelView& model, const HeldOutLog& held_out, ThreadPool& pool);

  Index catalogue_size() const { return recommender_.catalogue_size(); }

  /// Ranks the split's clicks from `first` up to `end`. All ranks call it together.
  CatalogueRanks rank(Split split, Index first, Index end);
  CatalogueRanks rank(Split split) { return rank(split, 0, held_out_.clicks[split].lines.size()); }

  /// Does the same by the items' clicks in training alone, on one rank.
  CatalogueRanks rank_by_popularity(Split split) {
    return ask(split, 0, held_out_.clicks[split].lines.size(), held_out_.training_clicks);
  }

 private:
  CatalogueRanks ask(Split split, Index first, Index end, std::span<const Index> baseline_clicks);

  const HeldOutLog& held_out_;
  Recommender recommender_;
  Recommender::Workspace workspace_;
};

}  // namespace din
