// One block's product of 64 by 64 cells on the tensor cores. The factors lie in float32, and are rounded to tf32 on
// their way into shared memory. bfloat16 would move no fewer bytes, and Dice would magnify its rounding.
#pragma once

#include "core/cuda/tiles.h"

namespace din::cuda {

/// A row-major matrix from some cell on, with the rows and columns that exist from there. All others read as zero.
struct Corner {
  const float* data;
  int stride;
  int rows;
  int columns;

  /// Returns the matrix [rows, width] from that row and that column on.
  DIN_MATH static Corner of(const float* matrix, Index rows, Index width, Index row, Index column) {
    return {matrix + row * width + column, static_cast<int>(width), static_cast<int>(rows - row),
            static_cast<int>(width - column)};
  }
};

/// A factor's tile in shared memory. Its *lines* are the left factor's rows or the right factor's columns. In memory
/// the depth runs along a row or, if kDepthRunsDown, down a column. Each pitch puts the 32 cells that a warp loads
/// together on different banks.
template <bool kDepthRunsDown>
struct FactorTile {
  static constexpr int kPitch = kDepthRunsDown ? kTileSide + 8 : kTileSide + 4;
  static constexpr int kThreadCells = kTileSide / MatrixTile::kBands;

  /// A thread's cells on their way from global memory.
  struct Fetched {
    float cells[kThreadCells];
  };

  std::uint32_t* words;

  /// Fetches the tile that begins so far into the depth.
  DIN_MATH static Fetched fetch(const Corner& factor, int depth) {
    const int row = MatrixTile::band() + (kDepthRunsDown ? depth : 0);
    const int column = thread_in_block() % kTileSide + (kDepthRunsDown ? 0 : depth);
    const int rows = column < factor.columns ? factor.rows - row : 0;
    const float* first = factor.data + Index{row} * factor.stride + column;
    Fetched fetched;
    DIN_UNROLL
    for (int at = 0; at < kThreadCells; ++at, first += MatrixTile::kBands * factor.stride)
      fetched.cells[at] = at * MatrixTile::kBands < rows ? *first : 0.0F;
    return fetched;
  }

  DIN_MATH void store(const Fetched& fetched) const {
    std::uint32_t* first = words + MatrixTile::band() * kPitch + thread_in_block() % kTileSide;
    DIN_UNROLL
    for (int at = 0; at < kThreadCells; ++at) first[at * MatrixTile::kBands * kPitch] = tf32_word(fetched.cells[at]);
  }

  DIN_MATH std::uint32_t& at(int line, int depth) const {
    return words[kDepthRunsDown ? depth * kPitch + line : line * kPitch + depth];
  }
};

inline constexpr int kFactorTileWords = kTileSide * FactorTile<true>::kPitch;
inline constexpr std::size_t kProductSharedBytes = 2 * sizeof(std::uint32_t) * kFactorTileWords;

template <bool kDepthRunsDown>
DIN_MATH FactorTile<kDepthRunsDown> left_tile() {
  return {shared_memory<std::uint32_t>()};
}
template <bool kDepthRunsDown>
DIN_MATH FactorTile<kDepthRunsDown> right_tile() {
  return {shared_memory<std::uint32_t>() + kFactorTileWords};
}

/// A thread's share of a tile of sums. A warp has 16 rows and 32 columns, in the layout of tensor_core_step().
struct ProductSums {
  static constexpr int kPanels = 4;

  float cells[kPanels][4] = {};

  DIN_MATH static int warp_row() { return thread_in_block() / kWarp % 4 * 16; }
  DIN_MATH static int warp_column() { return thread_in_block() / kWarp / 4 * 32; }
  /// Returns the row of the thread's upper or lower cells.
  DIN_MATH static int row(int half) { return warp_row() + 8 * half + thread_in_block() % kWarp / 4; }
  DIN_MATH static int column(int panel, int cell) {
    return warp_column() + panel * 8 + thread_in_block() % 4 * 2 + cell % 2;
  }

  /// Calls `visit(half, column, panel, cell)` for each of the thread's cells.
  template <class Visit>
  DIN_MATH static void for_cells(const Visit& visit) {
    DIN_UNROLL
    for (int at = 0; at < 4 * kPanels; ++at) visit(at % 4 / 2, column(at / 4, at % 4), at / 4, at % 4);
  }

  /// Adds the product of the two tiles in shared memory, of which so many rows, columns and cells of depth matter.
  template <bool kLeftRunsDown, bool kRightRunsDown>
  DIN_MATH void add_tiles(int rows, int columns, int depth) {
    if (warp_row() >= rows || warp_column() >= columns) return;
    const auto left = left_tile<kLeftRunsDown>();
    const auto right = right_tile<kRightRunsDown>();
    const int column = warp_column() + thread_in_block() % kWarp / 4;
    DIN_UNROLL
    for (int step = 0; step < kTileSide; step += 8) {
      if (step >= depth) break;
      const int at = step + thread_in_block() % 4;
      const std::uint32_t a[] = {left.at(row(0), at), left.at(row(1), at), left.at(row(0), at + 4),
                                 left.at(row(1), at + 4)};
      DIN_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        tensor_core_step<Precision::kTf32>(a, {right.at(column + 8 * panel, at), right.at(column + 8 * panel, at + 4)},
                                           cells[panel]);
      }
    }
  }

  /// Adds the product of the factors' first 64 lines, in order of depth. The next tiles are fetched while these are
  /// multiplied. Nobody may be using the shared memory when it begins, and nobody is when it ends.
  template <bool kLeftRunsDown, bool kRightRunsDown>
  DIN_MATH void add(const Corner& left, const Corner& right) {
    const int depth = kLeftRunsDown ? left.rows : left.columns;
    auto next_left = FactorTile<kLeftRunsDown>::fetch(left, 0);
    auto next_right = FactorTile<kRightRunsDown>::fetch(right, 0);
    for (int first = 0; first < depth; first += kTileSide) {
      left_tile<kLeftRunsDown>().store(next_left);
      right_tile<kRightRunsDown>().store(next_right);
      __syncthreads();  // Both tiles are whole.
      if (first + kTileSide < depth) {
        next_left = FactorTile<kLeftRunsDown>::fetch(left, first + kTileSide);
        next_right = FactorTile<kRightRunsDown>::fetch(right, first + kTileSide);
      }
      add_tiles<kLeftRunsDown, kRightRunsDown>(kLeftRunsDown ? left.columns : left.rows,
                                               kRightRunsDown ? right.columns : right.rows, depth - first);
      __syncthreads();  // Every warp has read them.
    }
  }
};

}  // namespace din::cuda
