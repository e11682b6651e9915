#include "core/copy.h"
#include "core/cuda/threads.h"

namespace din::cuda::copy_kernels {
namespace {

void fill(const Fill& args, Stream& stream) {
  for_cells(stream, args.target, [=] __device__(Index row, Column at) { at.store(args.value, args.target.row(row)); });
}

void write_out(const WriteOut& args, Stream& stream) {
  for_cells(stream, args.target,
            [=] __device__(Index row, Column at) { at.store(at.load(args.source.row(row)), args.target.row(row)); });
}

void sum_repeats(const SumRepeats& args, Stream& stream) {
  for_items_by_warps(stream, args.shared.count, [=] __device__(Index group, int lane) {
    const Index first = args.first_row(group);
    const Index end = args.first_row(group + 1);
    float* target = args.of_group(group);
    for (Column at{lane}; at.column < args.of_group(group + 1) - target; at.column += kWarp) {
      float sum = 0;
      for (Index row = first; row < end && at.column < args.of_row(row + 1) - args.of_row(row); ++row)
        sum += at.load(args.of_row(row));
      put(at, sum, target, args.dx.add);
    }
  });
}

void multiply_add(const MultiplyAdds& args, Stream& stream) {
  constexpr Index kThreads = Index{1} << 19;
  constexpr int kChains = 8;
  for_items(stream, kThreads, [=] __device__(Index thread) {
    float sums[kChains];
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = static_cast<float>(chain + thread % 2);
    for (auto round = static_cast<int>(args.rounds); round > 0; --round) {
      for (float& sum : sums) sum = mul_add(sum, 0.5F, 1.0F);
    }
    float total = 0;
    for (const float sum : sums) total += sum;
    if (thread == 0 || total < 0)
      *args.count = static_cast<double>(total) / 2 * static_cast<double>(kThreads * args.rounds);
  });
}

// One warp takes one list, and one more warp takes the slack.
void write_owners(const WriteOwners& args, Stream& stream) {
  for_items_by_warps(stream, args.lists.count + 1, [=] __device__(Index list, int lane) {
    const bool is_slack = list == args.lists.count;
    const Index end = is_slack ? args.capacity : args.lists.end(list);
    for (Index position = args.lists.begin(list) + lane; position < end; position += kWarp) {
      args.owners[position] = is_slack ? -1 : static_cast<std::int32_t>(list);
    }
  });
}

void use_precision(const UsePrecision& args, Stream& stream) { stream.precision = args.precision; }

void add_to(const AddTo& args, Stream& stream) {
  for_cells(stream, args.source, [=] __device__(Index row, Column at) {
    put(at, at.load(args.source.row(row)), args.target.row(row), true);
  });
}

void copy_to_row(const CopyToRow& args, Stream& stream) {
  for_cells(stream, args.source, [=] __device__(Index row, Column at) {
    at.store(at.load(args.source.row(row)), args.target + (*args.first_row + row) * args.source.width);
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(fill);
  kernels.add(write_out);
  kernels.add(add_to);
  kernels.add(sum_repeats);
  kernels.add(multiply_add);
  kernels.add(write_owners);
  kernels.add(use_precision);
  kernels.add(copy_to_row);
}

}  // namespace din::cuda::copy_kernels
