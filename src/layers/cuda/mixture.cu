#include "core/cuda/threads.h"
#include "layers/mixture.h"

namespace din::cuda::mixture_kernels {
namespace {

#include "layers/mixture_math.h"

void gate(const RowSoftmaxForward& args, Stream& stream) {
  for_items(stream, args.y.rows, [=] __device__(Index row) { row_softmax_forward(args, row); });
}

void gate_gradients(const RowSoftmaxBackward& args, Stream& stream) {
  for_items(stream, args.y.rows, [=] __device__(Index row) { row_softmax_backward(args, row); });
}

void mix_rows(const MixForward& args, Stream& stream) {
  for_cells(stream, args.y, [=] __device__(Index row, Column at) { mix_forward(args, row, at); });
}

// One warp takes each pair of a row and an expert.
void mix_gradients(const MixBackward& args, Stream& stream) {
  const Gradient of_pairs{{args.dshares.data, args.dshares.size(), 1}, args.dshares.add};
  sum_along_rows(stream, of_pairs, args.dy.width, [=] __device__(Index pair, Column at) {
    return mix_backward(args, pair / args.shares.width, pair % args.shares.width, at);
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(gate);
  kernels.add(gate_gradients);
  kernels.add(mix_rows);
  kernels.add(mix_gradients);
}

}  // namespace din::cuda::mixture_kernels
