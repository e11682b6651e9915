#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/mixture.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/mixture.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/mixture_math.h"

void gate(const RowSoftmaxForward& args, ThreadPool& pool) {
  for_rows(pool, args.y.rows, [=](Index row) { row_softmax_forward(args, row); });
}

void gate_gradients(const RowSoftmaxBackward& args, ThreadPool& pool) {
  for_rows(pool, args.y.rows, [=](Index row) { row_softmax_backward(args, row); });
}

void mix_rows(const MixForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.rows, args.y.width, [=](Index row, auto at) { mix_forward(args, row, at); });
}

void mix_gradients(const MixBackward& args, ThreadPool& pool) {
  for_rows(pool, args.dy.rows, [=](Index row) {
    for (Index expert = 0; expert < args.shares.width; ++expert) {
      Floats sum = 0.0F;
      for_columns(args.dy.width, [&](auto at) { sum = sum + mix_backward(args, row, expert, at); });
      args.dshares.put(row * args.shares.width + expert, sum_of_lanes(sum));
    }
  });
}

}  // namespace

void add_mixture_kernels(Kernels& kernels) {
  kernels.add(gate);
  kernels.add(gate_gradients);
  kernels.add(mix_rows);
  kernels.add(mix_gradients);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_mixture_kernels)
