#include "core/cuda/threads.h"
#include "layers/cosine.h"

namespace din::cuda::cosine_kernels {
namespace {

void forward(const UnitRowsForward& args, Stream& stream) {
  for_items_by_warps(stream, args.x.rows, [=] __device__(Index row, int lane) {
    if (row >= args.x.live_rows()) return;
    const float* x = args.x.row(row);
    const float factor = 1 / sqrtf(warp_dot(x, x, args.x.width, lane) + kLeastSquaredLength);
    for (Index column = lane; column < args.x.width; column += kWarp) args.y.row(row)[column] = x[column] * factor;
  });
}

void backward(const UnitRowsBackward& args, Stream& stream) {
  for_items_by_warps(stream, args.x.rows, [=] __device__(Index row, int lane) {
    if (row >= args.x.live_rows()) return;
    const float* x = args.x.row(row);
    const float* dy = args.dy.row(row);
    const float factor = 1 / sqrtf(warp_dot(x, x, args.x.width, lane) + kLeastSquaredLength);
    const float along = warp_dot(x, dy, args.x.width, lane) * factor * factor;
    for (Index column = lane; column < args.x.width; column += kWarp)
      put(Column{column}, mul_add(x[column], -along, dy[column]) * factor, args.dx.row(row), args.dx.add);
  });
}

void logits(const CosineLogitForward& args, Stream& stream) {
  for_items_by_warps(stream, args.y.rows, [=] __device__(Index row, int lane) {
    if (row >= args.y.live_rows()) return;
    const float cosine = warp_dot(args.a.row(row), args.b.row(row), args.a.width, lane);
    if (lane == 0) args.y.data[row] = (cosine - 1) * args.scale;
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(logits);
}

}  // namespace din::cuda::cosine_kernels
