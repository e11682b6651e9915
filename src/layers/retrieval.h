// Finds the events of a long history that resemble its target. These kernels run before a step, outside its graph.
#pragma once

#include "core/tensor.h"

namespace din {

struct RetrievalSpec {
  enum Type { kLsh, kCategory, kExact };

  Type type = kLsh;
  Index top = 48;
  Index bits = 64;  // for kLsh
  Index field = 0;  // for kCategory: among those with a target

  /// Of the code of an embedding of that width.
  Index code_words(Index width) const { return type == kLsh ? ceil_div(bits, 32) : width; }
};

/// Writes each embedding's code, from row `first_row` of `codes` on.
///
/// With projections, bit b is set if the embedding's product with their column b is positive (SimHash). Without, the
/// code is the embedding at unit length, or zero.
struct EncodeEvents {
  Input embeddings;   // [U, E]
  Input projections;  // [E, bits]
  Matrix<std::uint32_t> codes;
  const Index* first_row;
};

/// One row's search. Its events' codes are named by `slots[first]` up to `slots[first + length]`, oldest first.
struct Query {
  std::int32_t target;  // a row of the codes
  std::int32_t first;
  std::int32_t length;   // more than `top`
  std::int32_t earlier;  // the lengths of the queries before it, together
};

/// Writes each query's `top` nearest positions, in time order. Ties go to the newer position.
struct FindNearest {
  bool by_cosine;  // or else by Hamming distance
  Matrix<std::uint32_t> codes;
  const Query* queries;
  const std::int32_t* slots;
  Index longest;              // of the queries
  Index positions;            // of all together
  Matrix<std::int32_t> kept;  // [queries, top]

  /// No distance is larger, and none is negative.
  DIN_HOST_DEVICE std::int32_t farthest() const {
    return by_cosine ? 1 << 30 : static_cast<std::int32_t>(32 * codes.width);
  }

  DIN_HOST_DEVICE const float* unit_vector(Index slot) const { return reinterpret_cast<const float*>(codes.row(slot)); }

  /// In steps of 2^-28, finer than a cosine's rounding. NaN is farthest.
  DIN_HOST_DEVICE std::int32_t distance_of(float cosine) const {
    return cosine > -2 && cosine < 2 ? (1 << 29) - static_cast<std::int32_t>(cosine * 0x1p28F) : farthest();
  }

  /// The distance of the last position that is kept. `count_within(d)` counts the positions at d or nearer.
  template <class Count>
  DIN_HOST_DEVICE std::int32_t limit(const Count& count_within) const {
    std::int32_t low = 0;
    for (std::int32_t high = farthest(); low < high;) {
      const std::int32_t middle = low + (high - low) / 2;
      if (count_within(middle) >= kept.width) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

}  // namespace din
