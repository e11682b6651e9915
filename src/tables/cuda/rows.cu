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
  const auto stride = static_cast<std::uint32_t>(args.table.stride());
  for_cells(stream, args.embedded, [=] __device__(Index at_key, Column at) {
    const std::uint32_t key = args.keys[at_key];
    if (!args.table.holds(key)) return;
    // A table may have more than 2^32 floats, but the product of two 32-bit numbers is one instruction.
    const float* row = args.table.data + std::uint64_t{key - args.table.first_key} * stride;
    if (args.table.bits != kFloatBits)
      return at.store(unpack_number(row, args.table.bits, at.column), args.embedded.row(at_key));
    const float scale = args.average_scale != nullptr ? *args.average_scale : 0;
    at.store(read_row(args.table, row, args.table.reading(row, *args.step - 1, scale), at), args.embedded.row(at_key));
  });
}

// One thread a cell, unless the step writes a scalar of the row. Then one warp has the row, and after its barrier every
// lane has read the scalars that lane 0 replaces.
void update(const UpdateRows& args, Stream& stream) {
  if (!args.table.is_stamped() && args.rule.type != OptimizerType::kRowwiseAdagrad) {
    return for_cells(stream, args.gradient, [=] __device__(Index at_row, Column at) {
      if (args.table.holds(args.keys[at_row])) RowStep(args, at_row).update(*args.rates, at);
    });
  }
  const auto width = static_cast<int>(args.table.width);
  for_items_by_warps(stream, args.gradient.rows, [=] __device__(Index at_row, int lane) {
    if (at_row >= args.gradient.live_rows() || !args.table.holds(args.keys[at_row])) return;
    RowStep step(args, at_row);
    if (step.rowwise()) {
      float sum = 0;
      for (int column = lane; column < width; column += kWarp) {
        const float gradient = step.gradient_at(Column{column});
        sum = mul_add(gradient, gradient, sum);
      }
      step.note_squared_norm(warp_sum(sum));
    }
    for (int column = lane; column < width; column += kWarp) step.update(*args.rates, Column{column});
    __syncwarp();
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

  SortScratch(const GroupKeys& args, ScratchAllocator& allocator)
      : indices(allocator.take<std::int32_t>(args.key_count)),
        sorted(allocator.take<std::uint32_t>(args.key_count)),
        groups_so_far(allocator.take<std::int32_t>(args.key_count)),
        bytes(std::max(sort(args, nullptr, 0, nullptr), count_groups(args, nullptr, 0, nullptr))),
        memory(allocator.take<std::byte>(static_cast<Index>(bytes))) {}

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

// A batch has fewer than 2^31 keys, so the numbers of keys, chunks and rows below have 32 bits.
constexpr std::uint32_t kChunk = 32;
/// A lane reads so many neighbouring columns of a carried sum, which fill one sector of memory.
constexpr int kStrip = 8;

struct SumScratch {
  Output carried;            // [chunks, W]: what a chunk adds to a row that began before it
  std::int32_t* first_rows;  // [chunks]: the row of each chunk's first key, or kNoRow in the slack

  static constexpr std::int32_t kNoRow = -1;

  SumScratch(const SumRowGradients& args, ScratchAllocator& allocator)
      : carried{nullptr, ceil_div(args.gradients.rows, kChunk), args.gradients.width},
        first_rows(allocator.take<std::int32_t>(carried.rows)) {
    carried.data = allocator.take<float>(carried.size());
  }
};

// One thread a chunk and a column adds the chunk's keys in order.
void sum_within_chunks(const SumRowGradients& args, const SumScratch& scratch, Stream& stream) {
  const auto width = static_cast<std::uint32_t>(args.gradients.width);
  for_cells(stream, scratch.carried, [=] __device__(Index chunk, Column at) {
    std::int32_t row = scratch.first_rows[chunk];
    if (row == SumScratch::kNoRow) return;
    const std::int32_t* starts = args.groups.starts;
    const float* gradients = args.gradients.data + at.column;
    auto key = static_cast<std::int32_t>(chunk * kChunk);
    const auto end = static_cast<std::int32_t>(least(Index{key} + kChunk, starts[*args.groups.count]));
    for (; key < end; ++row) {
      float* target = key == starts[row] ? args.sums.row(row) : scratch.carried.row(chunk);
      float sum = 0;
      for (const std::int32_t to = starts[row + 1] < end ? starts[row + 1] : end; key < to; ++key)
        sum += gradients[std::uint64_t{static_cast<std::uint32_t>(args.groups.order[key])} * width];
      at.store(sum, target);
    }
  });
}

// One warp a chunk and a strip of columns. The first chunk that carries for a row collects from all that do: each lane
// adds every 32nd, and the warp joins the lanes' sums.
void add_carried_sums(const SumRowGradients& args, const SumScratch& scratch, Stream& stream) {
  const auto width = static_cast<int>(args.gradients.width);
  const auto chunks = static_cast<std::uint32_t>(scratch.carried.rows);
  const auto strips = static_cast<std::uint32_t>(ceil_div(width, kStrip));
  // 2^32 items would stand for more than 2^37 floats of gradients, which no GPU holds.
  for_items_by_warps(stream, Index{chunks} * strips, [=] __device__(Index item, int lane) {
    const std::uint32_t chunk = static_cast<std::uint32_t>(item) / strips;
    const std::int32_t row = scratch.first_rows[chunk];
    if (row == SumScratch::kNoRow || static_cast<std::uint32_t>(args.groups.starts[row]) / kChunk + 1 != chunk) return;
    const auto first = static_cast<int>(static_cast<std::uint32_t>(item) % strips) * kStrip;
    const auto end = static_cast<std::uint32_t>(args.groups.starts[row + 1]);
    float sums[kStrip] = {};
    for (std::uint32_t other = chunk + lane; other * kChunk < end; other += kWarp) {
      const float* carried = scratch.carried.row(other) + first;
      for (int at = 0; at < kStrip; ++at) {
        if (first + at < width) sums[at] += carried[at];
      }
    }
    for (int at = 0; at < kStrip; ++at) {
      if (first + at >= width) continue;
      const float sum = warp_sum(sums[at]);
      if (lane == 0) put(Column{first + at}, sum, args.sums.row(row), true);
    }
  });
}

void sum_gradients(const SumRowGradients& args, const SumScratch& scratch, Stream& stream) {
  // One search for each chunk serves all its columns.
  for_items(stream, scratch.carried.rows, [=] __device__(Index chunk) {
    const Segments rows{args.groups.starts, *args.groups.count};
    scratch.first_rows[chunk] =
        chunk * kChunk < rows.positions() ? static_cast<std::int32_t>(rows.owner(chunk * kChunk)) : SumScratch::kNoRow;
  });
  sum_within_chunks(args, scratch, stream);
  add_carried_sums(args, scratch, stream);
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
