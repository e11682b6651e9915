#pragma once

#include "score/shortlister.h"
#include "train/job.h"

namespace din {

/// Where each of a split's held-out clicks stands in the whole catalogue, once what its user had seen is left out.
struct CatalogueRanks {
  Ranks of_model;
  Ranks of_shortlist;  // before any ranker
  double coverage;     // the share of the catalogue that is in some top K, for the first K of report.top

  NamedFigures figures(const std::vector<Index>& tops) const;
};

/// Ranks the catalogue for a job's held-out clicks, as din_score --top would.
class CatalogueRanker {
 public:
  /// `scorer` is the one for the model's predictions.
  CatalogueRanker(const Job& job, const Weights& weights, Scorer& scorer);

  /// All ranks call it together.
  CatalogueRanks rank(Split split);

  /// Does the same by the items' clicks in training alone. A user without a history gets those too.
  CatalogueRanks rank_by_popularity(Split split) const;

 private:
  /// Returns the click's rank, and adds its user's first items to `shown`.
  std::int32_t rank_by_popularity(const HeldOutClicks& clicks, Index click, std::vector<bool>& shown) const;
  /// Gives the lists the ranker's scores and order, and the targets their new ranks.
  void apply_ranker(const Dataset& data, RowIndices rows, std::span<const std::int32_t> targets,
                    Shortlister::Lists& lists);

  const Job& job_;
  const Catalogue& catalogue_;
  Scorer& scorer_;
  Shortlister shortlister_;
  ItemVectors vectors_;
  std::vector<std::int32_t> by_popularity_;  // the places, the most clicked first
};

}  // namespace din
