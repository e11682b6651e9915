#pragma once

#include "core/cuda/tile_product.h"

namespace din::cuda {

/// The sum of some exponentials, as `scaled * exp(largest)`.
struct ExponentialSum {
  /// It stands for minus infinity, whose differences would be NaN.
  static constexpr float kNothing = -1e30F;

  float largest = kNothing;
  float scaled = 0;

  DIN_MATH void add(ExponentialSum other) {
    const float top = fmaxf(largest, other.largest);
    scaled = scaled * expf(largest - top) + other.scaled * expf(other.largest - top);
    largest = top;
  }

  /// Adds the sums of the other lanes that have cells of the same row of a ProductSums. The whole warp calls it.
  DIN_MATH void join_lanes() {
    for (int distance = 1; distance < 4; distance *= 2)
      add({__shfl_xor_sync(~0U, largest, distance), __shfl_xor_sync(~0U, scaled, distance)});
  }
};

/// Adds the exponentials of a thread's cells to the sums of its upper and its lower row.
DIN_MATH void add_exponentials(const ProductSums& logits, ExponentialSum (&sums)[2]) {
  ExponentialSum of_tile[2];
  ProductSums::for_cells([&](int lower, int, int panel, int cell) {
    of_tile[lower].largest = fmaxf(of_tile[lower].largest, logits.cells[panel][cell]);
  });
  ProductSums::for_cells([&](int lower, int, int panel, int cell) {
    of_tile[lower].scaled += expf(logits.cells[panel][cell] - of_tile[lower].largest);
  });
  sums[0].add(of_tile[0]);
  sums[1].add(of_tile[1]);
}

}  // namespace din::cuda
