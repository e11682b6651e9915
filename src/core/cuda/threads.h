// What the CUDA kernels share: the scalar side of the *_math.h formulas, sums over a warp, and loops over a grid.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/cuda/launch.h"
#include "core/kernel.h"

#define DIN_MATH __device__ __forceinline__

namespace din::cuda {

using Kernels = KernelSet<Stream>;

inline constexpr int kWarp = 32;
inline constexpr int kBlockWarps = kBlockThreads / kWarp;

/// Every GPU from sm_80 on grants a block this much.
inline constexpr std::size_t kMostSharedBytes = 99 << 10;

DIN_MATH float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
DIN_MATH float square_root(float x) { return sqrtf(x); }
DIN_MATH float where_positive(float x, float yes, float no) { return x > 0 ? yes : no; }
DIN_MATH float sigmoid(float x) { return 1.0F / (1.0F + expf(-x)); }
DIN_MATH Index least(Index a, Index b) { return a < b ? a : b; }

/// One column, in whichever row it is given.
struct Column {
  Index column;

  DIN_MATH float load(const float* row) const { return row[column]; }
  DIN_MATH void store(float value, float* row) const { row[column] = value; }
};

DIN_MATH void put(Column at, float value, float* row, bool add) { at.store(add ? at.load(row) + value : value, row); }

DIN_MATH int thread_in_block() { return static_cast<int>(threadIdx.x); }
DIN_MATH Index thread_in_grid() { return Index{blockIdx.x} * kBlockThreads + threadIdx.x; }
DIN_MATH Index threads_in_grid() { return Index{gridDim.x} * kBlockThreads; }

/// All 32 lanes must call these, and all get the same bits.
template <class T>
DIN_MATH T warp_sum(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

DIN_MATH float warp_max(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

inline Index blocks_for(Index threads) { return std::clamp<Index>(ceil_div(threads, kBlockThreads), 1, 1 << 14); }

template <class T, class Visit>
__global__ void __launch_bounds__(kBlockThreads) visit_cells(Matrix<T> shape, const __grid_constant__ Visit visit) {
  const Index cells = shape.live_rows() * shape.width;
  for (Index cell = thread_in_grid(); cell < cells; cell += threads_in_grid()) {
    visit(cell / shape.width, Column{cell % shape.width});
  }
}

/// Calls `visit(row, at)` for each cell of the live rows of `shape`, one thread a cell.
template <class T, class Visit>
void for_cells(const Stream& stream, const Matrix<T>& shape, const Visit& visit) {
  launch(visit_cells<T, Visit>, stream, blocks_for(shape.size()), 0, shape, visit);
}

template <class Visit>
__global__ void __launch_bounds__(kBlockThreads) visit_items(Index count, const __grid_constant__ Visit visit) {
  for (Index item = thread_in_grid(); item < count; item += threads_in_grid()) visit(item);
}

/// Calls `visit(item)`, one thread an item.
template <class Visit>
void for_items(const Stream& stream, Index count, const Visit& visit) {
  launch(visit_items<Visit>, stream, blocks_for(count), 0, count, visit);
}

template <class Visit>
__global__ void __launch_bounds__(kBlockThreads) visit_by_warps(Index count, const __grid_constant__ Visit visit) {
  for (Index item = thread_in_grid() / kWarp; item < count; item += threads_in_grid() / kWarp) {
    visit(item, thread_in_block() % kWarp);
  }
}

/// Calls `visit(item, lane)`, one whole warp an item.
template <class Visit>
void for_items_by_warps(const Stream& stream, Index count, const Visit& visit) {
  launch(visit_by_warps<Visit>, stream, blocks_for(count * kWarp), 0, count, visit);
}

// Each thread adds every n-th term in float64, each warp joins its threads' sums, and after the barrier thread 0 joins
// the warps'. The order depends on `count` and the grid alone.
template <class Term, class Finish>
__global__ void __launch_bounds__(kBlockThreads)
    sum_terms(Index count, const __grid_constant__ Term term, const __grid_constant__ Finish finish) {
  double sum = 0;
  for (Index item = thread_in_grid(); item < count; item += threads_in_grid()) sum += term(item);
  sum = warp_sum(sum);
  auto* of_warps = shared_memory<double>();
  if (thread_in_block() % kWarp == 0) of_warps[thread_in_block() / kWarp] = sum;
  __syncthreads();
  if (thread_in_block() != 0) return;
  for (int warp = 1; warp < kBlockWarps; ++warp) sum += of_warps[warp];
  finish(Index{blockIdx.x}, sum);
}

/// Shares the sum of `term(item)` among some blocks, and calls `finish(block, sum)` once for each.
template <class Term, class Finish>
void sum_by_blocks(const Stream& stream, Index count, Index blocks, const Term& term, const Finish& finish) {
  launch(sum_terms<Term, Finish>, stream, blocks, kBlockWarps * sizeof(double), count, term, finish);
}

}  // namespace din::cuda
