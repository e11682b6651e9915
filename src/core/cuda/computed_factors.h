// Products of tiles whose factors are computed on their way into shared memory, so that a norm, a gate or a softmax
// needs no kernel and no buffer of its own. All threads of a block call these functions together.
#pragma once

#include "core/cuda/tile_product.h"

namespace din::cuda {

struct ComputedFactors {
  /// Beyond the two tiles, a block has so many floats for numbers that belong to the rows of a tile.
  static constexpr int kRowTerms = 4 * kTileSide;
  static constexpr std::size_t kSharedBytes = kProductSharedBytes + kRowTerms * sizeof(float);

  bool rounds;  // If so, the products run on the tensor cores in tf32, and otherwise in float32.

  DIN_MATH static float* row_terms() { return shared_memory<float>() + 2 * kFactorTileWords; }
  DIN_MATH std::uint32_t word_of(float value) const { return rounds ? tf32_word(value) : __float_as_uint(value); }

  /// Sets `target[row]` to the product of two rows of that width, for so many rows that lie `stride` apart.
  DIN_MATH static void put_row_products(const float* a, const float* b, Index stride, int rows, Index width,
                                        float* target) {
    DIN_UNROLL_BY(1)
    for (int row = thread_in_block() / kWarp; row < rows; row += kBlockWarps) {
      const float product = warp_dot(a + row * stride, b + row * stride, width, thread_in_block() % kWarp);
      if (thread_in_block() % kWarp == 0) target[row] = product;
    }
    __syncthreads();  // All rows have their products.
  }

  /// Fills a tile with `cell(row, column)`, as the factor lies in memory, and with zeros beyond so many of each.
  template <bool kDepthRunsDown, class Cell>
  DIN_MATH void fill(FactorTile<kDepthRunsDown> tile, int rows, int columns, const Cell& cell) const {
    const int column = thread_in_block() % kTileSide;
    DIN_UNROLL_BY(4)
    for (int row = MatrixTile::band(); row < kTileSide; row += MatrixTile::kBands)
      tile.words[row * tile.kPitch + column] = word_of(row < rows && column < columns ? cell(row, column) : 0.0F);
  }

  /// Does the same for the first cells of a matrix.
  template <bool kDepthRunsDown>
  DIN_MATH void fill(FactorTile<kDepthRunsDown> tile, const Corner& source) const {
    fill(tile, source.rows, source.columns,
         [&](int row, int column) { return source.data[Index{row} * source.stride + column]; });
  }

  /// Adds the product of the two tiles, which have just been filled, and may be filled again afterwards.
  template <bool kLeftRunsDown, bool kRightRunsDown>
  DIN_MATH void multiply(ProductSums& sums, int rows, int columns, int depth) const {
    __syncthreads();  // Both tiles are whole.
    if (rounds) sums.add_tiles<kLeftRunsDown, kRightRunsDown>(rows, columns, depth);
    const bool has_cells = ProductSums::warp_row() < rows && ProductSums::warp_column() < columns;
    DIN_UNROLL_BY(1)
    for (int at = 0; !rounds && has_cells && at < depth; ++at) {
      ProductSums::for_cells([&](int lower, int column, int panel, int cell) {
        sums.cells[panel][cell] =
            mul_add(__uint_as_float(left_tile<kLeftRunsDown>().at(ProductSums::row(lower), at)),
                    __uint_as_float(right_tile<kRightRunsDown>().at(column, at)), sums.cells[panel][cell]);
      });
    }
    __syncthreads();  // Every warp has read them.
  }
};

/// Launches a kernel whose last parameter is the ComputedFactors of the stream's precision.
template <class Kernel, class... Args>
void launch_with_factors(Kernel kernel, const Stream& stream, Index blocks, const Args&... args) {
  launch(kernel, stream, blocks, ComputedFactors::kSharedBytes, args...,
         ComputedFactors{stream.precision != Precision::kFp32});
}

/// Returns how many of so many rows or columns lie in the tile that begins with `first`.
DIN_MATH int in_tile(Index count, Index first) { return static_cast<int>(least(count - first, kTileSide)); }

/// Calls `visit(row, column, sum)` for those of a thread's sums that lie within so many rows and columns.
template <class Visit>
DIN_MATH void for_sums(const ProductSums& sums, int rows, int columns, const Visit& visit) {
  ProductSums::for_cells([&](int lower, int column, int panel, int cell) {
    if (ProductSums::row(lower) < rows && column < columns)
      visit(ProductSums::row(lower), column, sums.cells[panel][cell]);
  });
}

}  // namespace din::cuda
