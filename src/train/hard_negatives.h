#pragma once

#include "score/shortlister.h"
#include "train/job.h"

namespace din {

/// Draws a ranker's negatives from the shortlist as it stands before each step, so they depend on nothing that a
/// checkpoint lacks.
///
/// The ranker will only see a shortlist's candidates, so it learns among those. A click's candidates are the best of
/// the step's sample, as many as stand for model.shortlist.candidates of the catalogue. Its negatives are drawn from
/// them by their softmax. A click that is no candidate itself keeps copies of its own item, and so teaches the ranker
/// nothing.
class HardNegatives {
 public:
  HardNegatives(const Job& job, const Weights& weights);

  /// Returns the row features of a step's rows, which last until the next call. All ranks call it together.
  std::span<const std::uint32_t> draw(const BatchRows& batch);

 private:
  /// Returns the slots of each click's own item and, unless users come back to items, of those in its history.
  PlaceLists slots_to_skip(const Dataset& data, RowIndices clicks) const;
  /// `row_features` are those of the click's negatives, and `own` is its cosine.
  void draw_for_click(std::span<const FoundItem> best, float own, Random random, std::uint32_t* row_features) const;

  const ShortlistSpec& spec_;
  const ItemSampler& sampler_;
  Index negatives_;
  bool skips_history_;
  Shortlister shortlister_;
  ItemSample sample_;
  ItemVectors vectors_;
  std::vector<std::uint32_t> row_features_;
};

}  // namespace din
