#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/optimizer.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "core/optimizer.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "core/optimizer_math.h"

/// A table's rows lie anywhere in memory, so they are asked for this many rows ahead.
constexpr Index kPrefetchDistance = 8;
constexpr Index kFloatsPerTask = 4096;

void update(const Update& args, ThreadPool& pool) {
  const Index width = args.weights.width;
  const Index count = args.gradient.live_rows();
  pool.run_ranges(count, ceil_div(kFloatsPerTask, width), [&](Index begin, Index end, int) HWY_FLATTEN {
    const UpdateRule rule = args.rule;
    const Rates rates = *args.rates;
    const float scale = args.gradient_scale != nullptr ? *args.gradient_scale : 1.0F;
    for (Index at_row = begin; at_row < end; ++at_row) {
      if (args.rows != nullptr && at_row + kPrefetchDistance < count) {
        prefetch(args.weights.row(args.rows[at_row + kPrefetchDistance]), width);
        prefetch(args.state.row(args.rows[at_row + kPrefetchDistance]), args.state.width);
      }
      const Index row = args.rows != nullptr ? args.rows[at_row] : at_row;
      const float* gradient = args.gradient.row(at_row);
      float* weights = args.weights.row(row);
      float* state = args.state.row(row);
      for_columns(width,
                  [&](auto at) { update_weights(rule, rates, at.load(gradient) * scale, at, weights, state, width); });
    }
  });
}

struct NormScratch {
  float* parts;

  NormScratch(const SquaredNorm& args, Carver& carver)
      : parts(carver.take<float>(ceil_div(args.values.size(), kFloatsPerTask))) {}
};

void squared_norm(const SquaredNorm& args, const NormScratch& scratch, ThreadPool& pool) {
  const Index size = args.values.live_rows() * args.values.width;
  pool.run_ranges(size, kFloatsPerTask, [&](Index begin, Index end, int) {
    scratch.parts[begin / kFloatsPerTask] = dot(args.values.data + begin, args.values.data + begin, end - begin);
  });
  *args.result = 0;
  for (Index part = 0; part < ceil_div(size, kFloatsPerTask); ++part) *args.result += scratch.parts[part];
}

void clip(const ClipScale& args, ThreadPool&) { *args.scale = clip_scale(args); }

}  // namespace

void add_optimizer_kernels(Kernels& kernels) {
  kernels.add(update);
  kernels.add(squared_norm);
  kernels.add(clip);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
DIN_EXPORT_CPU_KERNELS(add_optimizer_kernels)
#endif
