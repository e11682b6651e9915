#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/fused_dense.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/slices.h"
#include "layers/cpu/dropout_mask.h"
#include "layers/fused_dense.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/fused_dense_math.h"

/// So many rows pass the prelude, the products and the mask while they are in the cache.
constexpr Index kTileRows = 4 * kGemmRows;

/// Returns the left factor [rows, in] of the rows from `first` on, which is in `tile` unless there is no prelude.
HWY_FLATTEN const float* left_factor(const FusedDense args, Index first, Index rows, float* tile, float* factors) {
  if (args.prelude == Prelude::kNone) return args.x.row(first);
  const Index width = args.weight.width;
  for (Index row = 0; row < rows; ++row) {
    const float* x = args.x.row(first + row);
    const float factor = factors[row] = args.prelude == Prelude::kNorm ? norm_factor(dot(x, x, width), width) : 1;
    for_columns(width, [&](auto at) { at.store(after_prelude(args, first + row, at, factor), tile + row * width); });
  }
  return tile;
}

struct ForwardScratch {
  TransposedWeight weight;
  Output tiles;

  ForwardScratch(const FusedDenseForward& args, ScratchAllocator& allocator)
      : weight(args.weight, args.transposed, allocator),
        tiles(allocator.take_per_worker(kTileRows * args.weight.width)) {}
};

void forward(const FusedDenseForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  const Index inputs = args.weight.width;
  const Index outputs = args.y.width;
  if (scratch.weight.needs_filling()) {
    pool.run_ranges(inputs, round_up(ceil_div(4096, outputs), 16),
                    [&](Index begin, Index end, int) { scratch.weight.fill(args.weight, begin, end); });
  }
  pool.run_ranges(args.x.live_rows(), kTileRows, [&](Index begin, Index end, int worker) {
    float factors[kTileRows];
    const float* left = left_factor(args, begin, end - begin, scratch.tiles.row(worker), factors);
    gemm({end - begin, outputs, inputs, as_is(left, inputs), scratch.weight.from(0), {args.y.row(begin), outputs}});
    for (Index row = begin; row < end && args.residual.data != nullptr; ++row) {
      if (args.mask.threshold > 0) put_masked_row(args.mask, row, args.y.row(row), outputs, args.y.row(row), false);
      put_row(args.residual.row(row), outputs, args.y.row(row), true);
    }
  });
}

struct BackwardScratch {
  Partials partials;
  Output lefts;  // These two are [workers, kTileRows * in],
  Output dlefts;
  Output masked;  // and this is [workers, kTileRows * out].

  BackwardScratch(const FusedDenseBackward& args, ScratchAllocator& allocator)
      : partials(Slices::most(args.x.rows, args.weight.size()), args.weight.size(), allocator),
        lefts(allocator.take_per_worker(kTileRows * args.weight.width)),
        dlefts(allocator.take_per_worker(kTileRows * args.weight.width)),
        masked(allocator.take_per_worker(kTileRows * args.dy.width)) {}
};

HWY_FLATTEN void put_input_gradients(const FusedDenseBackward args, Index first, Index rows, const float* left,
                                     const float* dleft, const float* factors) {
  const Index width = args.weight.width;
  for (Index row = 0; row < rows; ++row, left += width, dleft += width) {
    const float along = args.prelude == Prelude::kNorm ? dot(left, dleft, width) : 0;
    for_columns(width,
                [&](auto at) { put_before_prelude(args, first + row, at, at.load(dleft), factors[row], along); });
    if (args.dresidual.data != nullptr)
      put_row(args.dy.row(first + row), args.dy.width, args.dresidual.row(first + row), args.dresidual.add);
  }
}

void backward(const FusedDenseBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  const Index inputs = args.weight.width;
  const Index outputs = args.dy.width;
  const Slices slices(args.x.live_rows(), args.weight.size());
  pool.run_ranges(args.x.live_rows(), slices.size, [&](Index begin, Index end, int worker) {
    float factors[kTileRows] = {};
    float* dleft = scratch.dlefts.row(worker);
    for (Index first = begin; first < end; first += kTileRows) {
      const Index rows = std::min(kTileRows, end - first);
      const float* dproduct = args.mask.threshold > 0 ? scratch.masked.row(worker) : args.dy.row(first);
      for (Index row = 0; row < rows && args.mask.threshold > 0; ++row)
        put_masked_row(args.mask, first + row, args.dy.row(first + row), outputs,
                       scratch.masked.row(worker) + row * outputs, false);
      const float* left = left_factor(args, first, rows, scratch.lefts.row(worker), factors);
      put_weight_gradient({dproduct, outputs}, outputs, {left, inputs}, inputs, rows,
                          {scratch.partials.of(begin / slices.size), inputs}, first > begin);
      gemm({rows, inputs, outputs, as_is(dproduct, outputs), {args.weight.data, inputs}, {dleft, inputs}});
      put_input_gradients(args, first, rows, left, dleft, factors);
    }
  });
  scratch.partials.merge(slices.count, 0, args.dweight, pool);
}

}  // namespace

void add_fused_dense_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_fused_dense_kernels)
