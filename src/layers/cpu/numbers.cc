#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/numbers.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void encode(const EncodeNumbers& args, ThreadPool& pool) {
  for_rows(pool, args.y.live_rows(), [=](Index row) {
    for (Index column = 0; column < args.y.width; ++column) args.y.row(row)[column] = args.at(row, column);
  });
}

}  // namespace

void add_number_kernels(Kernels& kernels) { kernels.add(encode); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
DIN_EXPORT_CPU_KERNELS(add_number_kernels)
#endif
