#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "data/dataset.h"
#include "data/vocabulary.h"

namespace din {

/// Draws the negatives of one history for DIEN's auxiliary loss.
///
/// A negative is a whole item: the ids of all the history's fields, as they first occurred together in training. Items
/// are drawn in proportion to a power of their clicks as a target; one that occurs only in histories counts one click.
/// The draw is exact and never rejects: the clicked item's share is cut out of the range first.
class NegativeSampler {
 public:
  /// Throws InputError if fewer than two items were ever clicked.
  NegativeSampler(const Schema& schema, std::size_t history, const Dataset& rows, const Vocabularies& vocabularies,
                  double exponent, std::uint64_t seed);

  /// What a training row's negatives are drawn from in an epoch, oldest event first.
  Random stream(Index epoch, Index row) const { return random_.stream(epoch << 32 | row); }
  /// The ids of an item other than that of `event`.
  const std::uint32_t* draw(Random& random, const std::uint32_t* event) const;

 private:
  Random random_;
  Index fields_;
  std::size_t item_field_;
  std::vector<std::uint32_t> items_;  // [rows of the item's table, fields]
  std::vector<Index> bounds_;         // item i owns the numbers from bounds_[i] up to bounds_[i + 1]
  Index guide_step_ = 1;
  std::vector<std::uint32_t> guide_;  // the owner of each multiple of the step, where a search starts
};

/// The field that tells a history's items apart: the one with the most ids, or the first of those.
std::size_t item_field(const HistorySpec& history, const Vocabularies& vocabularies);

}  // namespace din
