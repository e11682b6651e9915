#include "core/cuda/threads.h"
#include "layers/loss.h"
#include "layers/task_losses.h"

namespace din::cuda::loss_kernels {
namespace {

#include "layers/loss_math.h"
#include "layers/task_losses_math.h"

template <class Args>
void mean_loss(const Args& args, Stream& stream) {
  sum_by_blocks(
      stream, args.rows(), 1, [=] __device__(Index row) { return row_loss(args, row); },
      [=] __device__(Index, double sum) {
        args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.rows()));
      });
}

template <class Args>
void each_row(const Args& args, Stream& stream) {
  for_items(stream, args.rows(), [=] __device__(Index row) { run_row(args, row); });
}

void backward(const ClickLossBackward& args, Stream& stream) {
  for_items(stream, args.logits.rows, [=] __device__(Index row) { click_loss_backward(args, Column{row}); });
}

void tally(const TallyLoss& args, Stream& stream) {
  for_items(stream, 1, [=] __device__(Index) { tally_loss(args); });
}

}  // namespace

void add(Kernels& kernels) {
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

}  // namespace din::cuda::loss_kernels
