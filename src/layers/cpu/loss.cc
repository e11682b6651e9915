#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/loss.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/loss.h"
#include "layers/task_losses.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/loss_math.h"
#include "layers/task_losses_math.h"

template <class Args>
void mean_loss(const Args& args, ThreadPool&) {
  double sum = 0;
  for (Index row = 0; row < args.rows(); ++row) sum += row_loss(args, row);
  args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.rows()));
}

template <class Args>
void each_row(const Args& args, ThreadPool&) {
  for (Index row = 0; row < args.rows(); ++row) run_row(args, row);
}

void backward(const ClickLossBackward& args, ThreadPool&) {
  for_columns(args.logits.rows, [&](auto at) { click_loss_backward(args, at); });
}

void tally(const TallyLoss& args, ThreadPool&) { tally_loss(args); }

}  // namespace

void add_loss_kernels(Kernels& kernels) {
  kernels.add(mean_loss<ClickLossForward>);
  kernels.add(mean_loss<RegressionLossForward>);
  kernels.add(mean_loss<RequestLossForward>);
  kernels.add(each_row<RegressionLossBackward>);
  kernels.add(each_row<RequestLossBackward>);
  kernels.add(each_row<ProductLogitForward>);
  kernels.add(each_row<ProductLogitBackward>);
  kernels.add(backward);
  kernels.add(tally);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_loss_kernels)
