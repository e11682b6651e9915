#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/copy.cc"
#include <hwy/foreach_target.h>

#include "core/copy.h"
#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void fill(const Fill& args, ThreadPool&) {
  std::fill_n(args.target.data, args.target.live_rows() * args.target.width, args.value);
}

void copy_to_row(const CopyToRow& args, ThreadPool&) {
  std::copy_n(args.source.data, args.source.live_rows() * args.source.width,
              args.target + *args.first_row * args.source.width);
}

}  // namespace

void add_copy_kernels(Kernels& kernels) {
  kernels.add(fill);
  kernels.add(copy_to_row);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
DIN_EXPORT_CPU_KERNELS(add_copy_kernels)
#endif
