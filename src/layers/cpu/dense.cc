#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/dense.cc"
#include <hwy/foreach_target.h>

#include <cstring>
#include <utility>

#include "core/cpu/slices.h"
#include "layers/dense.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

/// Whole tiles, once there are rows enough to share out evenly.
Index rows_per_product(Index rows) { return rows < 512 ? kRowsPerTask : 4 * kGemmRows; }

struct ForwardScratch {
  TransposedWeight weight;
  Output user_sums;  // [out], for each worker

  ForwardScratch(const DenseForward& args, ScratchAllocator& allocator)
      : weight(args.weight, args.transposed, allocator), user_sums(allocator.take_per_worker(args.y.width)) {}
};

bool share_user_columns(const DenseForward& args, Index begin, Index end) {
  for (Index row = end - 1; row > begin; --row) {
    for (const auto& [first, last] : std::span(args.user_columns.ranges, args.user_columns.count)) {
      if (std::memcmp(args.x.row(row) + first, args.x.row(begin) + first, float_bytes(last - first)) != 0) return false;
    }
  }
  return true;
}

void forward(const DenseForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  const Index inputs = args.x.width;
  const Index outputs = args.y.width;
  if (scratch.weight.needs_filling()) {
    pool.run_ranges(inputs, round_up(ceil_div(4096, outputs), 16),
                    [&](Index begin, Index end, int) { scratch.weight.fill(args.weight, begin, end); });
  }
  const std::span of_user(args.user_columns.ranges, args.user_columns.count);
  Index user_width = 0;
  for (const auto& [first, last] : of_user) user_width += last - first;
  pool.run_ranges(args.x.live_rows(), rows_per_product(args.x.rows), [&](Index begin, Index end, int worker) {
    Strided<const float> sums{args.bias.data, 0};
    const auto add_products = [&](Index rows, Index first, Index last, Strided<float> result) {
      if (first == last) return;
      gemm({rows, outputs, last - first, as_is(args.x.row(begin) + first, inputs), scratch.weight.from(first), result,
            sums});
      sums = {result.data, result.stride};
    };
    const Strided<float> y{args.y.row(begin), outputs};
    const bool adds_once = user_width > 0 && user_width < inputs && share_user_columns(args, begin, end);
    for (const auto& [first, last] : of_user)
      add_products(adds_once ? 1 : end - begin, first, last,
                   adds_once ? Strided<float>{scratch.user_sums.row(worker), 0} : y);
    Index done = 0;
    for (const auto& [first, last] : of_user) add_products(end - begin, std::exchange(done, last), first, y);
    add_products(end - begin, done, inputs, y);
  });
}

void transpose_weight(const TransposeWeight& args, ThreadPool&) {
  const Input& weight = args.weight;
  transpose({weight.data, weight.width}, weight.rows, weight.width,
            {args.target, TransposeWeight::stride(weight.rows)});
}

// Each task owns a block of the weight's gradient and sums it over the whole batch, so there is nothing to merge.
void weight_gradients(const DenseBackward& args, ThreadPool& pool) {
  constexpr Index kBlockOutputs = 40;
  constexpr Index kBlockInputs = 48;
  const Index rows = args.x.live_rows();
  const Index inputs = args.x.width;
  const Index outputs = args.dy.width;
  const Index weight_blocks = ceil_div(inputs, kBlockInputs);
  const Index blocks = weight_blocks + (args.dbias.data != nullptr ? 1 : 0);
  pool.run(ceil_div(outputs, kBlockOutputs) * blocks, [&](Index task, int) {
    const Index output = task / blocks * kBlockOutputs;
    const Index height = std::min(kBlockOutputs, outputs - output);
    if (task % blocks == weight_blocks) {
      return put_column_sums({args.dy.data + output, outputs}, rows, height, args.dbias.data + output, args.dbias.add);
    }
    const Index input = task % blocks * kBlockInputs;
    put_weight_gradient({args.dy.data + output, outputs}, height, {args.x.data + input, inputs},
                        std::min(kBlockInputs, inputs - input), rows, {args.dweight.row(output) + input, inputs},
                        args.dweight.add);
  });
}

void backward(const DenseBackward& args, ThreadPool& pool) {
  const Index inputs = args.x.width;
  const Index outputs = args.dy.width;
  pool.run_ranges(args.x.live_rows(), rows_per_product(args.x.rows), [&](Index begin, Index end, int) {
    for (const ColumnRanges::Range& columns : std::span(args.dx_columns.ranges, args.dx_columns.count)) {
      float* dx = args.dx.row(begin) + columns.begin;
      gemm({end - begin,
            columns.end - columns.begin,
            outputs,
            as_is(args.dy.row(begin), outputs),
            {args.weight.data + columns.begin, inputs},
            {dx, inputs},
            start_from(dx, inputs, args.dx.add)});
    }
  });
  weight_gradients(args, pool);
}

}  // namespace

void add_dense_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(transpose_weight);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_dense_kernels)
