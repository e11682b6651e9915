#include "core/cuda/computed_factors.h"
#include "core/cuda/kernels.h"
#include "layers/fused_dense.h"

namespace din::cuda::fused_dense_kernels {
namespace {

#include "layers/fused_dense_math.h"

/// Some rows of `x` on their way through the prelude.
struct PreludeRows {
  const FusedDense& args;
  Index first;
  int count;

  /// Nobody may be reading the row terms. For kNorm, it leaves the rows' sums of squares in the first of them.
  DIN_MATH PreludeRows(const FusedDense& given, Index first_row, Index end)
      : args(given), first(first_row), count(in_tile(end, first_row)) {
    if (args.prelude == Prelude::kNorm)
      ComputedFactors::put_row_products(args.x.row(first), args.x.row(first), args.x.width, count, args.x.width,
                                        ComputedFactors::row_terms());
  }

  DIN_MATH float factor(int row) const {
    return args.prelude == Prelude::kNorm ? norm_factor(ComputedFactors::row_terms()[row], args.x.width) : 1;
  }

  template <bool kDepthRunsDown>
  DIN_MATH void fill(ComputedFactors factors, FactorTile<kDepthRunsDown> tile, Index first_input) const {
    factors.fill(tile, count, in_tile(args.weight.width, first_input), [&](int row, int column) {
      return after_prelude(args, first + row, Column{first_input + column}, factor(row));
    });
  }

  DIN_MATH float masked(int row, Index output, float value) const {
    return args.mask.threshold > 0 ? value * args.mask.factor(args.mask.seed_of(first + row), output) : value;
  }

  /// Fills a tile with the gradient of their product.
  template <bool kDepthRunsDown>
  DIN_MATH void fill(ComputedFactors factors, FactorTile<kDepthRunsDown> tile, const Input& dy,
                     Index first_output) const {
    factors.fill(tile, count, in_tile(dy.width, first_output), [&](int row, int column) {
      return masked(row, first_output + column, dy.row(first + row)[first_output + column]);
    });
  }
};

DIN_MATH Corner weight_from(const FusedDense& args, Index output, Index input) {
  return Corner::of(args.weight.data, args.weight.rows, args.weight.width, output, input);
}

// A block computes one tile of the result.
__global__ void __launch_bounds__(kBlockThreads, 2)
    fused_dense_forward(const __grid_constant__ FusedDenseForward args, ComputedFactors factors) {
  const MatrixTile tile({}, static_cast<int>(blockIdx.x), args.y.width);
  if (tile.first_row() >= args.y.live_rows()) return;
  const PreludeRows rows(args, tile.first_row(), args.y.live_rows());
  const int columns = in_tile(args.y.width, tile.first_column());
  ProductSums sums;
  for (Index input = 0; input < args.weight.width; input += kTileSide) {
    rows.fill(factors, left_tile<false>(), input);
    factors.fill(right_tile<false>(), weight_from(args, tile.first_column(), input));
    factors.multiply<false, false>(sums, rows.count, columns, in_tile(args.weight.width, input));
  }
  for_sums(sums, rows.count, columns, [&](int row, int column, float sum) {
    const Column at{tile.first_column() + column};
    if (args.residual.data != nullptr)
      sum = rows.masked(row, at.column, sum) + at.load(args.residual.row(rows.first + row));
    at.store(sum, args.y.row(rows.first + row));
  });
}

struct BackwardScratch {
  Output slices;  // [slices, out * in]: the weight's gradient, for each slice of the rows
  SumOfRows total;

  static Index slices_for(const FusedDense& args) {
    constexpr Index kBlocks = 264;
    return std::clamp<Index>(kBlocks / tiles_of(args.weight), 1, ceil_div(args.x.rows, kTileSide));
  }

  BackwardScratch(const FusedDenseBackward& args, ScratchAllocator& allocator)
      : slices{allocator.take<float>(slices_for(args) * args.weight.size()), slices_for(args), args.weight.size()},
        total({slices.data, slices.rows, slices.width}, args.dweight, allocator) {}
};

DIN_MATH void put_input_gradient(const FusedDenseBackward& args, ComputedFactors factors, const MatrixTile& tile) {
  if (tile.first_row() >= args.x.live_rows()) return;
  const PreludeRows rows(args, tile.first_row(), args.x.live_rows());
  // The norm needs each row's sum of its left factor times that one's gradient, which is also that of y times dy.
  float* along = ComputedFactors::row_terms() + kTileSide;
  const bool is_norm = args.prelude == Prelude::kNorm;
  if (is_norm)
    ComputedFactors::put_row_products(args.y.row(rows.first), args.dy.row(rows.first), args.dy.width, rows.count,
                                      args.dy.width, along);
  const int columns = in_tile(args.weight.width, tile.first_column());
  ProductSums sums;
  for (Index output = 0; output < args.dy.width; output += kTileSide) {
    rows.fill(factors, left_tile<false>(), args.dy, output);
    factors.fill(right_tile<true>(), weight_from(args, output, tile.first_column()));
    factors.multiply<false, true>(sums, rows.count, columns, in_tile(args.dy.width, output));
  }
  for_sums(sums, rows.count, columns, [&](int row, int column, float sum) {
    put_before_prelude(args, rows.first + row, Column{tile.first_column() + column}, sum, rows.factor(row),
                       is_norm ? along[row] : 0);
  });
  if (args.dresidual.data == nullptr || tile.across > 0) return;
  for (Index cell = thread_in_block(); cell < rows.count * args.dy.width; cell += kBlockThreads)
    args.dresidual.put(rows.first * args.dy.width + cell, args.dy.row(rows.first)[cell]);
}

/// A slice has every n-th tile of rows.
DIN_MATH void put_weight_slice(const FusedDenseBackward& args, ComputedFactors factors, const MatrixTile& tile,
                               const Output& slices, Index slice) {
  const int outputs = in_tile(args.weight.rows, tile.first_row());
  const int inputs = in_tile(args.weight.width, tile.first_column());
  ProductSums sums;
  for (Index first = slice * kTileSide; first < args.x.live_rows(); first += slices.rows * kTileSide) {
    const PreludeRows rows(args, first, args.x.live_rows());
    rows.fill(factors, left_tile<true>(), args.dy, tile.first_row());
    rows.fill(factors, right_tile<true>(), tile.first_column());
    factors.multiply<true, true>(sums, outputs, inputs, rows.count);
  }
  float* corner = slices.row(slice) + tile.first_row() * args.weight.width + tile.first_column();
  for_sums(sums, outputs, inputs,
           [&](int row, int column, float sum) { corner[row * args.weight.width + column] = sum; });
}

// The first blocks each have a tile of one slice of the weight's gradient, and the others one of the input's.
__global__ void __launch_bounds__(kBlockThreads, 2)
    fused_dense_backward(const __grid_constant__ FusedDenseBackward args, Output slices, ComputedFactors factors) {
  const auto block = static_cast<int>(blockIdx.x);
  const auto tiles = static_cast<int>(tiles_of(args.weight));
  const auto of_weight = static_cast<int>(slices.rows) * tiles;
  if (block < of_weight)
    return put_weight_slice(args, factors, {{}, block % tiles, args.weight.width}, slices, block / tiles);
  put_input_gradient(args, factors, {{}, block - of_weight, args.weight.width});
}

Region seeds_of(const FusedDense& args) { return {args.mask.seeds, args.x.rows}; }

void forward(const FusedDenseForward& args, JobQueue& queue) {
  queue.add_launch({{args.x, args.weight, args.residual, seeds_of(args)}, {args.y}},
                   [=](Stream& stream) { launch_with_factors(fused_dense_forward, stream, tiles_of(args.y), args); });
}

void backward(const FusedDenseBackward& args, const BackwardScratch& scratch, JobQueue& queue) {
  const Index blocks =
      scratch.slices.rows * tiles_of(args.weight) + tiles_of(Input{nullptr, args.x.rows, args.weight.width});
  queue.add_launch(
      {{args.x, args.weight, args.y, args.dy, seeds_of(args)}, {args.dx, args.dresidual, scratch.slices}},
      [=](Stream& stream) { launch_with_factors(fused_dense_backward, stream, blocks, args, scratch.slices); });
  queue.add(OverTiles<SumOfRows>{scratch.total});
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::fused_dense_kernels
