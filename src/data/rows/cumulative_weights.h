// The arithmetic of a WeightedSampler's draw, which the host and the GPU share so that both draw the same numbers.
#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace din {

/// A view of a WeightedSampler's tables. Number i owns the points from bounds[i] up to bounds[i + 1].
struct CumulativeWeights {
  const Index* bounds;         // [numbers + 1]
  const std::uint32_t* guide;  // [guide_size()]: the owner of each multiple of 2^guide_shift, where a search starts
  Index numbers;
  Index total;
  int guide_shift;

  Index guide_size() const { return ((total - 1) >> guide_shift) + 1; }

  /// Returns the point that 64 random bits pick among those that `excluded` does not own.
  DIN_HOST_DEVICE Index pick(std::uint64_t bits, Index excluded) const {
    const Index first = bounds[excluded];
    const Index share = bounds[excluded + 1] - first;
    const auto point = static_cast<Index>(bits % static_cast<std::uint64_t>(total - share));
    return point >= first ? point + share : point;
  }

  DIN_HOST_DEVICE const std::uint32_t* guide_for(Index point) const { return guide + (point >> guide_shift); }

  DIN_HOST_DEVICE std::uint32_t owner(Index point) const {
    std::uint32_t number = *guide_for(point);
    while (bounds[number + Index{1}] <= point) ++number;
    return number;
  }
};

}  // namespace din
