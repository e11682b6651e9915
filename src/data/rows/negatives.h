// Unclicked items, drawn during training.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/huge_pages.h"
#include "core/random.h"
#include "data/rows/cumulative_weights.h"
#include "data/rows/dataset.h"

namespace din {

/// Draws numbers in proportion to a power of their counts. The draw is exact and never rejects.
class WeightedSampler {
 public:
  static constexpr Index kMostAtOnce = 64;

  WeightedSampler() = default;
  /// One count at least must be positive, besides any that a draw excludes.
  WeightedSampler(const std::vector<Index>& counts, double exponent);

  /// The share of `excluded` is cut out of the range first.
  Index draw(Random& random, Index excluded) const;
  /// Replaces each of up to kMostAtOnce `numbers` by a draw that excludes it. The results are those of one draw after
  /// another, but their waits for memory overlap.
  void draw_each(Random& random, std::span<std::uint32_t> numbers) const;

  CumulativeWeights cumulative() const {
    return {bounds_.data(), guide_.data(), std::ssize(bounds_) - 1, bounds_.back(), guide_shift_};
  }

 private:
  LargeVector<Index> bounds_;  // these three as in CumulativeWeights
  LargeVector<std::uint32_t> guide_;
  int guide_shift_ = 0;
};

/// Draws the negatives of one history for DIEN's auxiliary loss.
///
/// A negative is a whole item: the values of all the history's fields with a target, as they first occurred together
/// in training. Items are drawn in proportion to a power of their clicks as a target; one that occurs only in
/// histories counts one click.
class NegativeSampler {
 public:
  /// `id_counts` are each table's distinct ids in `rows`. Throws InputError if fewer than two items were ever clicked.
  NegativeSampler(const Schema& schema, std::size_t history, const Dataset& rows, const std::vector<Index>& id_counts,
                  double exponent, std::uint64_t seed);

  Index fields() const { return fields_; }
  /// The field that tells items apart.
  Index item_field() const { return item_field_; }
  /// Returns the number of the random stream that a training row's negatives come from in an epoch.
  static Index stream_of(Index epoch, Index row) { return epoch << 32 | row; }
  /// For each of `count` events, which are `stride` words apart and oldest first, writes the words of another item to
  /// `negatives` [count, fields].
  void draw(Index stream, const std::uint32_t* events, Index stride, Index count, std::uint32_t* negatives) const;

  /// A device makes the same draws from these three. The key is Philox's, as Random derives it.
  std::uint64_t random_key() const { return stable_hash(purpose_, seed_); }
  CumulativeWeights cumulative() const { return by_popularity_.cumulative(); }
  /// [codes of the item's table, fields]
  std::span<const std::uint32_t> items() const { return items_; }

 private:
  std::uint64_t seed_;
  std::string purpose_;
  Random random_{seed_, purpose_};
  Index fields_;
  Index item_field_;
  LargeVector<std::uint32_t> items_;
  WeightedSampler by_popularity_;
};

/// Gives each unclicked training row a new target in each epoch: an item drawn by its clicks, with all the columns
/// that describe it. It is never one that the row's group has clicked in training, or that its histories hold.
class FreshTargets {
 public:
  /// Throws InputError if fewer than two items were ever clicked.
  FreshTargets(const Schema& schema, const Dataset& rows, const std::vector<Index>& id_counts, std::uint64_t seed);

  /// Changes `row_features`, a copy of that row's. If many draws find no such item, the row keeps its own.
  void replace(Index epoch, Index row, std::uint32_t* row_features) const;

 private:
  bool was_clicked(Index row, std::uint32_t item) const;

  Dataset rows_;
  Random random_;
  Index item_column_;
  std::vector<Index> columns_;                              // of the item, among the row features
  std::vector<std::pair<std::size_t, Index>> item_fields_;  // each history and field with ids of the item's table
  std::vector<std::uint32_t> items_;                        // [codes, columns]
  std::vector<std::uint64_t> clicked_;                      // a group's hash plus an item's code, sorted
  WeightedSampler by_popularity_;
};

}  // namespace din
