#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/last_states.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/last_states.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void forward(const LastStatesForward& args, ThreadPool& pool) {
  for_rows(pool, args.y.rows, [=](Index row) {
    if (const float* source = args.source_of(row)) return put_row(source, args.y.width, args.y.row(row));
    std::fill_n(args.y.row(row), args.y.width, 0.0F);
  });
}

void backward(const LastStatesBackward& args, ThreadPool& pool) {
  for_rows(pool, args.dy.rows, [=](Index row) {
    if (const Index count = args.rows_from(row); count > 0)
      put_sum_of_rows(args.dy.row(row), args.dy.width, count, args.dy.width, args.dstates.row(args.positions[row]),
                      true);
  });
}

}  // namespace

void add_last_state_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_last_state_kernels)
