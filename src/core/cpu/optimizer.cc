#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/optimizer.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "core/optimizer.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "core/optimizer_math.h"

constexpr Index kFloatsPerTask = 4096;

void update(const Update& args, ThreadPool& pool) {
  const Index size = args.weights.size();
  pool.run_ranges(size, kFloatsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    const UpdateRule rule = args.rule;
    const Rates rates = *args.rates;
    const float scale = args.gradient_scale != nullptr ? *args.gradient_scale : 1.0F;
    const float* gradient = args.gradient.data + begin;
    float* weights = args.weights.data + begin;
    float* state = args.state + begin;
    for_columns(end - begin,
                [&](auto at) { update_weights(rule, rates, at.load(gradient) * scale, at, weights, state, size); });
  });
}

void blend(const Blend& args, ThreadPool& pool) {
  for_cells(pool, args.values.rows, args.values.width, [=](Index row, auto at) { blend_cell(args, row, at); });
}

struct NormScratch {
  float* parts;

  NormScratch(const SquaredNorm& args, ScratchAllocator& allocator)
      : parts(allocator.take<float>(ceil_div(args.values.size(), kFloatsPerTask))) {}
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
  kernels.add(blend);
  kernels.add(squared_norm);
  kernels.add(clip);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_optimizer_kernels)
