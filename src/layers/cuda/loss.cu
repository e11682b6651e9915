#include "core/cuda/threads.h"
#include "layers/loss.h"

namespace din::cuda::loss_kernels {
namespace {

#include "layers/loss_math.h"

void forward(const ClickLossForward& args, Stream& stream) {
  sum_by_blocks(
      stream, args.logits.rows, 1, [=] __device__(Index row) { return row_loss(args, row); },
      [=] __device__(Index, double sum) {
        args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.logits.rows));
      });
}

void backward(const ClickLossBackward& args, Stream& stream) {
  for_items(stream, args.logits.rows, [=] __device__(Index row) { click_loss_backward(args, Column{row}); });
}

void tally(const TallyLoss& args, Stream& stream) {
  for_items(stream, 1, [=] __device__(Index) { tally_loss(args); });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(tally);
}

}  // namespace din::cuda::loss_kernels
