// Unclicked items, drawn during training.
#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "data/dataset.h"

namespace din {

/// Draws numbers in proportion to a power of their counts. The draw is exact and never rejects.
class Lottery {
 public:
  Lottery() = default;
  /// One count at least must be positive, besides any that a draw excludes.
  Lottery(const std::vector<Index>& counts, double exponent);

  /// The share of `excluded` is cut out of the range first.
  Index draw(Random& random, Index excluded) const;

 private:
  std::vector<Index> bounds_;  // number i owns the tickets from bounds_[i] up to bounds_[i + 1]
  Index guide_step_ = 1;
  std::vector<std::uint32_t> guide_;  // the owner of each multiple of the step, where a search starts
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
  /// What a training row's negatives are drawn from in an epoch, oldest event first.
  Random stream(Index epoch, Index row) const { return random_.stream(epoch << 32 | row); }
  /// The words of an item other than that of `event`.
  const std::uint32_t* draw(Random& random, const std::uint32_t* event) const {
    return &items_[lottery_.draw(random, event[item_field_]) * fields_];
  }

 private:
  Random random_;
  Index fields_;
  Index item_field_;
  std::vector<std::uint32_t> items_;  // [codes of the item's table, fields]
  Lottery lottery_;
};

/// Gives each unclicked training row a new target in each epoch: an item drawn by its clicks, with all the columns
/// that describe it. It is never one that the row's group has clicked in training, or that its histories hold.
class FreshTargets {
 public:
  /// Throws InputError if fewer than two items were ever clicked.
  FreshTargets(const Schema& schema, const Dataset& rows, const std::vector<Index>& id_counts, std::uint64_t seed);

  /// Changes `singles`, a copy of that row's. If many draws find no such item, the row keeps its own.
  void replace(Index epoch, Index row, std::uint32_t* singles) const;

 private:
  bool was_clicked(Index row, std::uint32_t item) const;

  Dataset rows_;
  Random random_;
  Index item_column_;
  std::vector<Index> columns_;                              // of the item, among the singles
  std::vector<std::pair<std::size_t, Index>> item_fields_;  // each history and field with ids of the item's table
  std::vector<std::uint32_t> items_;                        // [codes, columns]
  std::vector<std::uint64_t> clicked_;                      // a group's hash plus an item's code, sorted
  Lottery lottery_;
};

}  // namespace din
