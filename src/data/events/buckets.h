#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "core/tensor.h"

namespace din {

/// Plans a stable partition of some entries into buckets, which then fit a core's cache and are worked on side by side.
/// The entries come in pieces, and each piece is one thread's at a time. Count all entries, call end_counting(), and
/// then ask each piece for its places in the same order.
class BucketPlan {
 public:
  /// Returns the buckets for so many entries. With more, a pass would write to too many pages at once.
  static Index buckets_for(Index entries) { return std::clamp<Index>(entries >> 14, 1, 4096); }

  BucketPlan(Index pieces, Index buckets) : buckets_(buckets), places_(pieces * buckets), starts_(buckets + 1) {}

  /// Returns a piece's counts by bucket, for the caller to raise.
  std::uint32_t* counts_of(Index piece) { return &places_[piece * buckets_]; }

  void end_counting() {
    for (Index first = 0; first < std::ssize(places_); first += buckets_) {
      for (Index bucket = 0; bucket < buckets_; ++bucket) starts_[bucket + 1] += places_[first + bucket];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<std::uint32_t> next = starts_;
    for (Index first = 0; first < std::ssize(places_); first += buckets_) {
      for (Index bucket = 0; bucket < buckets_; ++bucket)
        places_[first + bucket] = std::exchange(next[bucket], next[bucket] + places_[first + bucket]);
    }
  }

  /// Returns for each bucket the place of the piece's first entry in it.
  std::vector<std::uint32_t> places_of(Index piece) const {
    return {places_.begin() + piece * buckets_, places_.begin() + (piece + 1) * buckets_};
  }

  /// Where each bucket starts, and where the last one ends.
  const std::vector<std::uint32_t>& starts() const { return starts_; }

 private:
  Index buckets_;
  std::vector<std::uint32_t> places_;  // [pieces, buckets]
  std::vector<std::uint32_t> starts_;
};

}  // namespace din
