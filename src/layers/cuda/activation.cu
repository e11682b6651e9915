#include "core/cuda/column_sums.h"
#include "layers/activation.h"

namespace din::cuda::activation_kernels {
namespace {

#include "layers/activation_math.h"

void forward(const ActivationForward& args, Stream& stream) {
  for_cells(stream, args.x, [=] __device__(Index row, Column at) { activation_forward(args, row, at); });
}

void backward(const ActivationBackward& args, const ColumnSums<1>& scratch, Stream& stream) {
  if (args.function != Pointwise::kPrelu) {
    return for_cells(stream, args.x, [=] __device__(Index row, Column at) { activation_backward(args, row, at); });
  }
  scratch.run(
      stream, [=] __device__(Index row, Column at, float* sums) { sums[0] += activation_backward(args, row, at); },
      [=] __device__(Index column, const double* totals) { args.dslope.put(column, static_cast<float>(totals[0])); });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::activation_kernels
