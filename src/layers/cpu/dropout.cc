#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/dropout.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/dropout.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void apply_mask(const ApplyMask& args, ThreadPool& pool) {
  for_rows(pool, args.x.live_rows(), [=](Index row) {
    const std::uint32_t seed = args.seed_of(row);
    for_columns(args.x.width, [&](auto at) {
      float factors[kLanes];  // a loop of fixed length, which the compiler turns into vector code
      for (Index lane = 0; lane < kLanes; ++lane) factors[lane] = args.factor(seed, at.column + lane);
      put(at, at.load(args.x.row(row)) * Whole{0}.load(factors), args.y.row(row), args.y.add);
    });
  });
}

}  // namespace

void add_dropout_kernels(Kernels& kernels) { kernels.add(apply_mask); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_dropout_kernels)
