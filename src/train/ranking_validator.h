#pragma once

#include "score/recommender.h"
#include "train/job.h"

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
  RankingValidator(const Job& job, const Weights& weights);

  Index catalogue_size() const { return std::ssize(recommender_.catalogue()); }

  /// All ranks call it together.
  CatalogueRanks rank(Split split);

  /// Does the same by the items' clicks in training alone, on one rank.
  CatalogueRanks rank_by_popularity(Split split) { return ask(split, job_.held_out.training_clicks); }

 private:
  CatalogueRanks ask(Split split, std::span<const Index> baseline_clicks);

  const Job& job_;
  Recommender recommender_;
  Recommender::Workspace workspace_;
};

}  // namespace din
