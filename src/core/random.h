#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace din {

/// XXH3, 64 bits: the same on every machine and in every release.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

/// Counter-based random numbers (Philox). A stream is a pure function of the seed, its purpose and its index, such as
/// an epoch or a row, so streams may be drawn in any order and on any thread.
class Random {
 public:
  Random(std::uint64_t seed, std::string_view purpose) : key_(stable_hash(purpose, seed)) {}

  /// The start of another stream of the same purpose.
  Random stream(Index index) const;

  std::uint32_t bits();
  /// From 0 up to, and without, `limit`.
  Index below(Index limit);
  /// Strictly between 0 and 1.
  double uniform();
  /// Two independent standard normal numbers.
  std::array<float, 2> normal_pair();

 private:
  std::uint64_t key_;
  std::uint64_t stream_ = 0;
  std::uint64_t drawn_ = 0;
  std::array<std::uint32_t, 4> block_{};
};

/// 0 to count - 1, in the order of `random`.
std::vector<std::uint32_t> permutation(Index count, Random random);

}  // namespace din
