#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/copy.cc"
#include <hwy/foreach_target.h>

#include <numeric>

#include "core/copy.h"
#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void fill(const Fill& args, ThreadPool& pool) {
  pool.run_ranges(args.target.live_rows() * args.target.width, 8192, [&](Index begin, Index end, int) {
    std::fill(args.target.data + begin, args.target.data + end, args.value);
  });
}

void write_out(const WriteOut& args, ThreadPool& pool) {
  for_rows(pool, args.target.live_rows(),
           [=](Index row) { put_row(args.source.row(row), args.source.width, args.target.row(row)); });
}

void sum_repeats(const SumRepeats& args, ThreadPool& pool) {
  const Index groups_per_task = args.shared.offsets != nullptr ? 2 : kRowsPerTask;
  pool.run_ranges(args.shared.count, groups_per_task, [&](Index begin, Index end, int) HWY_FLATTEN {
    Index row = args.first_row(begin);
    for (Index group = begin; group < end; ++group) {
      float* target = args.of_group(group);
      if (!args.dx.add) std::fill(target, args.of_group(group + 1), 0.0F);
      for (; row < args.rows && args.groups[row] == group; ++row)
        put_row(args.of_row(row), args.of_row(row + 1) - args.of_row(row), target, true);
    }
  });
}

/// Twelve chains, like a product's.
void multiply_add(const MultiplyAdds& args, ThreadPool& pool) {
  constexpr Index kChains = 12;
  std::vector<float> results(pool.workers());
  pool.run(pool.workers(), [&](Index task, int) {
    Floats sums[kChains];
    for (Index chain = 0; chain < kChains; ++chain) sums[chain] = static_cast<float>(chain + task);
    for (Index round = args.rounds; round > 0; --round) {
#pragma GCC unroll 12
      for (Floats& sum : sums) sum = mul_add(sum, 0.5F, 1.0F);
    }
    for (const Floats& sum : sums) results[task] += sum_of_lanes(sum);
  });
  *args.count = std::accumulate(results.begin(), results.end(), 0.0) / 2 * static_cast<double>(args.rounds);
}

void add_to(const AddTo& args, ThreadPool& pool) {
  for_rows(pool, args.source.rows,
           [=](Index row) { put_row(args.source.row(row), args.source.width, args.target.row(row), true); });
}

void copy_to_row(const CopyToRow& args, ThreadPool&) {
  std::copy_n(args.source.data, args.source.live_rows() * args.source.width,
              args.target + *args.first_row * args.source.width);
}

}  // namespace

void add_copy_kernels(Kernels& kernels) {
  kernels.add(fill);
  kernels.add(write_out);
  kernels.add(add_to);
  kernels.add(sum_repeats);
  kernels.add(multiply_add);
  kernels.add(copy_to_row);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_copy_kernels)
