#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/pooling.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/pooling.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/pooling_math.h"

void forward(const PoolForward& args, ThreadPool& pool) {
  for_cells(pool, args.lists.count, args.y.width, [=](Index row, auto at) { pool_forward(args, row, at); });
}

void backward(const PoolBackward& args, ThreadPool& pool) {
  for_rows(pool, args.lists.count, [=](Index row) {
    const Index end = args.lists.end(row);
    for (Index position = args.lists.begin(row); position < end; ++position) {
      Floats dweight = 0.0F;
      for_columns(args.dy.width, [&](auto at) { dweight = dweight + pool_backward(args, row, position, at); });
      if (args.weights.data != nullptr) args.dweights.put(position, sum_of_lanes(dweight));
    }
  });
}

void softmax(const SoftmaxForward& args, ThreadPool& pool) {
  for_rows(pool, args.lists.count, [=](Index row) {
    const Index length = args.lists.end(row) - args.lists.begin(row);
    if (length == 0) return;
    const float* scores = args.scores.row(args.lists.begin(row));
    float* y = args.y.row(args.lists.begin(row));
    float top = scores[0];
    for (Index position = 1; position < length; ++position) top = std::max(top, scores[position]);
    Floats total = 0.0F;
    for_columns(length, [&](auto at) {
      const Floats weight = at.keep(exp_of_minus(top - at.load(scores), 0.0F));
      at.store(weight, y);
      total = total + weight;
    });
    const float sum = sum_of_lanes(total);
    for (Index position = 0; position < length; ++position) y[position] /= sum;
  });
}

void softmax_gradient(const SoftmaxBackward& args, ThreadPool& pool) {
  for_rows(pool, args.lists.count, [=](Index row) {
    const Index begin = args.lists.begin(row);
    const Index length = args.lists.end(row) - begin;
    const float* y = args.y.row(begin);
    const float* dy = args.dy.row(begin);
    const float mean = dot(y, dy, length);
    for_columns(length, [&](auto at) {
      put(at, at.load(y) * (at.load(dy) - mean), args.dscores.row(begin), args.dscores.add);
    });
  });
}

}  // namespace

void add_pooling_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
  kernels.add(softmax);
  kernels.add(softmax_gradient);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_pooling_kernels)
