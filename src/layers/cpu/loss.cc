#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/loss.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/loss.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/loss_math.h"

void forward(const ClickLossForward& args, ThreadPool&) {
  double sum = 0;
  for (Index row = 0; row < args.logits.rows; ++row) sum += row_loss(args, row);
  args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.logits.rows));
}

void backward(const ClickLossBackward& args, ThreadPool&) {
  for_columns(args.logits.rows, [&](auto at) { click_loss_backward(args, at); });
}

void tally(const TallyLoss& args, ThreadPool&) { tally_loss(args); }

}  // namespace

void add_loss_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(tally);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
DIN_EXPORT_CPU_KERNELS(add_loss_kernels)
#endif
