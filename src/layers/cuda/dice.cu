#include "core/cuda/column_sums.h"
#include "layers/dice.h"

namespace din::cuda::dice_kernels {
namespace {

#include "layers/dice_math.h"

void moments(const DiceMoments& args, const ColumnSums<2>& scratch, Stream& stream) {
  scratch.run(
      stream, [=] __device__(Index row, Column at, float* sums) { add_shifted_moments(args, row, at, sums); },
      [=] __device__(Index column, const double* totals) { store_moments(args, column, totals[0], totals[1]); });
}

void forward(const DiceForward& args, Stream& stream) {
  for_items(stream, args.x.width, [=] __device__(Index column) { dice_statistics(args, column); });
  for_cells(stream, args.x, [=] __device__(Index row, Column at) { dice_forward(args, row, at); });
}

void gradient_sums(const DiceSums& args, const ColumnSums<3>& scratch, Stream& stream) {
  scratch.run(
      stream, [=] __device__(Index row, Column at, float* sums) { add_dice_sums(args, row, at, sums); },
      [=] __device__(Index column, const double* totals) {
        for (int term = 0; term < 3; ++term) args.sums[term * args.x.width + column] = totals[term];
      });
}

void backward(const DiceBackward& args, Stream& stream) {
  for_cells(stream, args.x, [=] __device__(Index row, Column at) {
    const double* sums = args.sums + at.column;
    dice_backward(args, row, at, static_cast<float>(sums[0] * args.share),
                  static_cast<float>(sums[args.x.width] * args.share));
    if (row == 0) args.dalpha.put(at.column, static_cast<float>(sums[2 * args.x.width]));
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(moments);
  kernels.add(forward);
  kernels.add(gradient_sums);
  kernels.add(backward);
}

}  // namespace din::cuda::dice_kernels
