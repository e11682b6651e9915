#include "core/cuda/threads.h"
#include "layers/pooling.h"

namespace din::cuda::pooling_kernels {
namespace {

#include "layers/pooling_math.h"

void forward(const PoolForward& args, Stream& stream) {
  for_cells(stream, args.y, [=] __device__(Index row, Column at) { pool_forward(args, row, at); });
}

// One warp a position rather than a row, so that a long history is not a long wait.
void backward(const PoolBackward& args, Stream& stream) {
  for_items_by_warps(stream, args.dvalues.rows, [=] __device__(Index position, int lane) {
    if (position >= args.lists.positions()) return;
    const Index row = args.lists.owner(position);
    float dweight = 0;
    for (Index column = lane; column < args.dy.width; column += kWarp) {
      dweight += pool_backward(args, row, position, Column{column});
    }
    if (args.weights.data == nullptr) return;
    dweight = warp_sum(dweight);
    if (lane == 0) args.dweights.put(position, dweight);
  });
}

// One warp a list, here and below. Lanes count from the list's own start, so its neighbours change no bit.
void softmax(const SoftmaxForward& args, Stream& stream) {
  for_items_by_warps(stream, args.lists.count, [=] __device__(Index row, int lane) {
    const Index first = args.lists.begin(row) + lane;
    const Index end = args.lists.end(row);
    const float* scores = args.scores.data;
    float top = -INFINITY;
    for (Index at = first; at < end; at += kWarp) top = fmaxf(top, scores[at]);
    top = warp_max(top);
    float total = 0;
    for (Index at = first; at < end; at += kWarp) total += expf(scores[at] - top);
    total = warp_sum(total);
    for (Index at = first; at < end; at += kWarp) args.y.data[at] = expf(scores[at] - top) / total;
  });
}

void softmax_gradient(const SoftmaxBackward& args, Stream& stream) {
  for_items_by_warps(stream, args.lists.count, [=] __device__(Index row, int lane) {
    const Index first = args.lists.begin(row) + lane;
    const Index end = args.lists.end(row);
    float mean = 0;
    for (Index at = first; at < end; at += kWarp) mean = mul_add(args.y.data[at], args.dy.data[at], mean);
    mean = warp_sum(mean);
    for (Index at = first; at < end; at += kWarp) args.dscores.put(at, args.y.data[at] * (args.dy.data[at] - mean));
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(softmax);
  kernels.add(softmax_gradient);
}

}  // namespace din::cuda::pooling_kernels
