#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/activation.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/column_sums.h"
#include "layers/activation.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/activation_math.h"

void forward(const ActivationForward& args, ThreadPool& pool) {
  for_cells(pool, args.x.live_rows(), args.x.width, [=](Index row, auto at) { activation_forward(args, row, at); });
}

void backward(const ActivationBackward& args, const ColumnSums<1>& scratch, ThreadPool& pool) {
  if (args.function != Pointwise::kPrelu)
    return for_cells(pool, args.x.live_rows(), args.x.width,
                     [=](Index row, auto at) { activation_backward(args, row, at); });
  const double* dslope = scratch.run(
      pool, [=](Index row, auto at, Floats* sums) { sums[0] = sums[0] + activation_backward(args, row, at); });
  for (Index column = 0; column < args.dslope.width; ++column) {
    args.dslope.put(column, static_cast<float>(dslope[column]));
  }
}

}  // namespace

void add_activation_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_activation_kernels)
