#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/cosine.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/cosine.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE float inverse_length(const float* x, Index width) {
  return 1 / sqrtf(dot(x, x, width) + kLeastSquaredLength);
}

void forward(const UnitRowsForward& args, ThreadPool& pool) {
  for_rows(pool, args.x.live_rows(), [=](Index row) {
    const float factor = args.length * inverse_length(args.x.row(row), args.x.width);
    for_columns(args.x.width, [&](auto at) { at.store(at.load(args.x.row(row)) * factor, args.y.row(row)); });
  });
}

void backward(const UnitRowsBackward& args, ThreadPool& pool) {
  for_rows(pool, args.x.live_rows(), [=](Index row) {
    const float* x = args.x.row(row);
    const float factor = inverse_length(x, args.x.width);
    const float along = dot(x, args.dy.row(row), args.x.width) * factor * factor;
    for_columns(args.x.width, [&](auto at) {
      put(at, mul_add(at.load(x), -along, at.load(args.dy.row(row))) * (factor * args.length), args.dx.row(row),
          args.dx.add);
    });
  });
}

void logits(const CosineLogitForward& args, ThreadPool& pool) {
  for_rows(pool, args.y.live_rows(), [=](Index row) {
    args.y.data[row] = (dot(args.a.row(row), args.b.row(row), args.a.width) - 1) * args.scale;
  });
}

}  // namespace

void add_cosine_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(logits);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_cosine_kernels)
