#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/dropout.cc"
#include <hwy/foreach_target.h>

#include "layers/cpu/dropout_mask.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void apply_mask(const ApplyMask& args, ThreadPool& pool) {
  for_rows(pool, args.x.live_rows(),
           [=](Index row) { put_masked_row(args, row, args.x.row(row), args.x.width, args.y.row(row), args.y.add); });
}

}  // namespace

void add_dropout_kernels(Kernels& kernels) { kernels.add(apply_mask); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_dropout_kernels)
