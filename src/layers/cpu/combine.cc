#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/combine.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/combine.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/combine_math.h"

void add_rows(const AddForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.live_rows(), args.y.width, [=](Index row, auto at) { add_forward(args, row, at); });
}

void add_gradients(const AddBackward& args, ThreadPool& pool) {
  for_cells(pool, args.dy.live_rows(), args.dy.width, [=](Index row, auto at) { add_backward(args, row, at); });
}

void multiply(const MultiplyForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.live_rows(), args.y.width, [=](Index row, auto at) { multiply_forward(args, row, at); });
}

void multiply_gradients(const MultiplyBackward& args, ThreadPool& pool) {
  for_cells(pool, args.dy.live_rows(), args.dy.width, [=](Index row, auto at) { multiply_backward(args, row, at); });
}

void scale(const ScaleForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.live_rows(), args.y.width, [=](Index row, auto at) { scale_forward(args, row, at); });
}

void scale_gradients(const ScaleBackward& args, ThreadPool& pool) {
  for_rows(pool, args.dy.live_rows(), [=](Index row) {
    Floats sum = 0.0F;
    for_columns(args.dy.width, [&](auto at) { sum = sum + scale_backward(args, row, at); });
    args.db.put(row, sum_of_lanes(sum));
  });
}

void join_rows(const JoinForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.live_rows(), args.y.width, [=](Index row, auto at) { join_forward(args, row, at); });
}

void join_gradients(const JoinBackward& args, ThreadPool& pool) {
  for_cells(pool, args.dy.live_rows(), args.dy.width, [=](Index row, auto at) { join_backward(args, row, at); });
}

void join(const ConcatForward& args, ThreadPool& pool) {
  pool.run_ranges(args.joined.live_rows(), kRowsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    Output target = args.joined;
    target.data += args.first_column;
    for (const Input part : std::span(args.parts, args.count)) {
      for (Index row = begin; row < end; ++row) put_row(part.row(row), part.width, target.row(row));
      target.data += part.width;
    }
  });
}

void split(const ConcatBackward& args, ThreadPool& pool) {
  pool.run_ranges(args.joined.live_rows(), kRowsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    Input source = args.joined;
    source.data += args.first_column;
    for (const Gradient part : std::span(args.parts, args.count)) {
      for (Index row = begin; row < end && part.data != nullptr; ++row)
        put_row(source.row(row), part.width, part.row(row), part.add);
      source.data += part.width;
    }
  });
}

}  // namespace

void add_combine_kernels(Kernels& kernels) {
  kernels.add(add_rows);
  kernels.add(add_gradients);
  kernels.add(multiply);
  kernels.add(multiply_gradients);
  kernels.add(scale);
  kernels.add(scale_gradients);
  kernels.add(join_rows);
  kernels.add(join_gradients);
  kernels.add(join);
  kernels.add(split);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_combine_kernels)
