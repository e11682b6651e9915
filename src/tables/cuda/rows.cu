#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "core/cuda/threads.h"
#include "tables/rows.h"

namespace din::cuda::row_kernels {
namespace {

#include "core/optimizer_math.h"
#include "tables/rows_math.h"

void gather(const GatherRows& args, Stream& stream) {
  for_cells(stream, args.embedded, [=] __device__(Index at_key, Column at) {
    if (!args.table.holds(args.keys[at_key])) return;
    const float* row = args.table.of_key(args.keys[at_key]);
    const float scale = args.average_scale != nullptr ? *args.average_scale : 0;
    at.store(read_row(args.table, row, args.table.reading(row, *args.step - 1, scale), at), args.embedded.row(at_key));
  });
}

// One thread a cell, unless the step writes a scalar of the row. Then one warp has the row, and its sum is also the
// point by which every lane has read the scalars that lane 0 replaces.
void update(const UpdateRows& args, Stream& stream) {
  if (!args.table.is_stamped() && args.rule.type != OptimizerType::kRowwiseAdagrad) {
    return for_cells(stream, args.gradient, [=] __device__(Index at_row, Column at) {
      if (args.table.holds(args.keys[at_row])) RowStep(args, at_row).update(*args.rates, at);
    });
  }
  for_items_by_warps(stream, args.gradient.rows, [=] __device__(Index at_row, int lane) {
    if (at_row >= args.gradient.live_rows() || !args.table.holds(args.keys[at_row])) return;
    RowStep step(args, at_row);
    float sum = 0;
    for (Column at{lane}; at.column < args.table.width; at.column += kWarp)
      sum = mul_add(step.gradient_at(at), step.gradient_at(at), sum);
    step.note_squared_norm(warp_sum(sum));
    for (Column at{lane}; at.column < args.table.width; at.column += kWarp) step.update(*args.rates, at);
    if (lane == 0) step.finish();
  });
}

void refresh(const RefreshRows& args, Stream& stream) {
  for_cells(stream, args.rows, [=] __device__(Index row, Column at) {
    if (args.earlier[row] == RefreshRows::kFresh) return;
    args.rows.row(row)[at.column] = args.results[args.earlier[row] * args.rows.width + at.column];
  });
}

/// 1 where a sorted key differs from the one before it.
struct BeginsGroup {
  const std::uint32_t* sorted;

  __host__ __device__ std::int32_t operator()(std::int32_t at) const {
    return at == 0 || sorted[at] != sorted[at - 1] ? 1 : 0;
  }
};

/// CUB rather than thrust::sort, which allocates and synchronises and so cannot be part of a graph.
/// With null memory, each of the two calls only says how much it needs.
struct SortScratch {
  std::int32_t* indices;
  std::uint32_t* sorted;
  std::int32_t* groups_so_far;
  std::size_t bytes;
  std::byte* memory;

  SortScratch(const GroupKeys& args, Carver& carver)
      : indices(carver.take<std::int32_t>(args.key_count)),
        sorted(carver.take<std::uint32_t>(args.key_count)),
        groups_so_far(carver.take<std::int32_t>(args.key_count)),
        bytes(std::max(sort(args, nullptr, 0, nullptr), count_groups(args, nullptr, 0, nullptr))),
        memory(carver.take<std::byte>(static_cast<Index>(bytes))) {}

  std::size_t sort(const GroupKeys& args, void* temporary, std::size_t size, cudaStream_t stream) const {
    check(cub::DeviceRadixSort::SortPairs(temporary, size, args.keys, sorted, indices, args.groups.order,
                                          static_cast<int>(args.key_count), 0,
                                          static_cast<int>(std::bit_width(args.bank_rows)), stream),
          "sorting keys");
    return size;
  }

  std::size_t count_groups(const GroupKeys& args, void* temporary, std::size_t size, cudaStream_t stream) const {
    const auto begins =
        thrust::make_transform_iterator(thrust::counting_iterator<std::int32_t>(0), BeginsGroup{sorted});
    check(
        cub::DeviceScan::InclusiveSum(temporary, size, begins, groups_so_far, static_cast<int>(args.key_count), stream),
        "counting keys");
    return size;
  }
};

void group(const GroupKeys& args, const SortScratch& scratch, Stream& stream) {
  for_items(stream, args.key_count, [=] __device__(Index at) { scratch.indices[at] = static_cast<std::int32_t>(at); });
  scratch.sort(args, scratch.memory, scratch.bytes, stream.handle);
  scratch.count_groups(args, scratch.memory, scratch.bytes, stream.handle);
  // The first key of the slack, or the place after the last key, begins one more group: the one that closes the list.
  for_items(stream, args.key_count + 1, [=] __device__(Index at) {
    const std::uint32_t key = at < args.key_count ? scratch.sorted[at] : args.bank_rows;
    if (at > 0 && key == scratch.sorted[at - 1]) return;
    const std::int32_t number = at > 0 ? scratch.groups_so_far[at - 1] : 0;
    args.groups.starts[number] = static_cast<std::int32_t>(at);
    args.groups.rows[number] = key;
    if (key == args.bank_rows) *args.groups.count = number;
  });
}

constexpr Index kChunk = 32;

struct SumScratch {
  Output carried;            // [chunks, W]: what a chunk adds to a row that began before it
  std::int32_t* first_rows;  // [chunks]

  SumScratch(const SumRowGradients& args, Carver& carver)
      : carried{nullptr, ceil_div(args.gradients.rows, kChunk), args.gradients.width},
        first_rows(carver.take<std::int32_t>(carried.rows)) {
    carried.data = carver.take<float>(carried.size());
  }
};

void sum_gradients(const SumRowGradients& args, const SumScratch& scratch, Stream& stream) {
  // One thread a chunk and a column.
  for_cells(stream, scratch.carried, [=] __device__(Index chunk, Column at) {
    const Segments rows{args.groups.starts, *args.groups.count};
    Index key = chunk * kChunk;
    const Index end = least(key + kChunk, rows.positions());
    if (key >= end) return;
    Index row = rows.owner(key);
    if (at.column == 0) scratch.first_rows[chunk] = static_cast<std::int32_t>(row);
    for (; key < end; ++row) {
      float* target = key == rows.begin(row) ? args.sums.row(row) : scratch.carried.row(chunk);
      float sum = 0;
      for (const Index to = least(end, rows.end(row)); key < to; ++key)
        sum += at.load(args.gradients.row(args.groups.order[key]));
      at.store(sum, target);
    }
  });
  // One warp a chunk and a column. The first chunk that carries for a row collects from all that do.
  for_items_by_warps(stream, scratch.carried.size(), [=] __device__(Index item, int lane) {
    const Segments rows{args.groups.starts, *args.groups.count};
    const Index chunk = item / scratch.carried.width;
    if (chunk * kChunk >= rows.positions()) return;
    const Index row = scratch.first_rows[chunk];
    if (rows.begin(row) / kChunk != chunk - 1) return;
    const Column at{item % scratch.carried.width};
    float sum = 0;
    for (Index other = chunk + lane; other * kChunk < rows.end(row); other += kWarp)
      sum += at.load(scratch.carried.row(other));
    sum = warp_sum(sum);
    if (lane == 0) put(at, sum, args.sums.row(row), true);
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(gather);
  kernels.add(group);
  kernels.add(sum_gradients);
  kernels.add(update);
  kernels.add(refresh);
}

}  // namespace din::cuda::row_kernels
