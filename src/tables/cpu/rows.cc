#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tables/cpu/rows.cc"
#include <hwy/foreach_target.h>

#include <bit>
#include <utility>

#include "core/cpu/simd.h"
#include "tables/rows.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "core/optimizer_math.h"
#include "tables/rows_math.h"

constexpr Index kKeysPerTask = 256;

/// A table's rows lie anywhere in memory, so they are asked for this many keys ahead.
constexpr Index kPrefetchDistance = 16;

void gather(const GatherRows& args, ThreadPool& pool) {
  pool.run_ranges(args.embedded.rows, kKeysPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    const GatherRows local = args;
    const TableRows& table = local.table;
    const float scale = local.average_scale != nullptr ? *local.average_scale : 0;
    for (Index at_key = begin; at_key < end; ++at_key) {
      const std::uint32_t ahead = local.keys[std::min(at_key + kPrefetchDistance, local.embedded.rows - 1)];
      if (table.holds(ahead)) prefetch(table.of_key(ahead), table.penalty_column());
      if (!table.holds(local.keys[at_key])) continue;
      const float* row = table.of_key(local.keys[at_key]);
      if (table.bits != kFloatBits) {
        for (Index column = 0; column < table.width; ++column)
          local.embedded.row(at_key)[column] = unpack_number(row, table.bits, column);
        continue;
      }
      const TableRows::Reading reading = table.reading(row, *local.step - 1, scale);
      for_columns(table.width,
                  [&](auto at) { at.store(read_row(table, row, reading, at), local.embedded.row(at_key)); });
    }
  });
}

void update(const UpdateRows& args, ThreadPool& pool) {
  const Index count = args.gradient.live_rows();
  pool.run_ranges(count, kKeysPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    const UpdateRows local = args;
    const TableRows& table = local.table;
    const Rates rates = *local.rates;
    for (Index at_row = begin; at_row < end; ++at_row) {
      const std::uint32_t ahead = local.keys[std::min(at_row + kPrefetchDistance / 2, count - 1)];
      if (table.holds(ahead)) prefetch(table.of_key(ahead), table.stride());
      if (!table.holds(local.keys[at_row])) continue;
      RowStep step(local, at_row);
      if (step.rowwise()) {
        Floats sum = 0.0F;
        for_columns(table.width, [&](auto at) { sum = mul_add(step.gradient_at(at), step.gradient_at(at), sum); });
        step.note_squared_norm(sum_of_lanes(sum));
      }
      for_columns(table.width, [&](auto at) { step.update(rates, at); });
      step.finish();
    }
  });
}

/// A radix sort from the lowest digit up, over only the bits that keys use. An entry is a key above its index.
/// Being stable, it has one result, so here the work may be cut by the number of threads.
struct SortScratch {
  static constexpr int kMostDigitBits = 11;
  static constexpr Index kLeastKeysPerPart = 2048;

  Index parts;
  std::uint64_t* entries[2];
  std::int32_t* counts;  // [parts, digits]

  SortScratch(const GroupKeys& args, ScratchAllocator& allocator)
      : parts(std::clamp<Index>(args.key_count / kLeastKeysPerPart, 1, allocator.workers())),
        entries{allocator.take<std::uint64_t>(args.key_count), allocator.take<std::uint64_t>(args.key_count)},
        counts(allocator.take<std::int32_t>(parts << kMostDigitBits)) {}
};

template <class Source>
void sort_by_digit(const Source& source, Index count, int shift, int bits, std::uint64_t* target,
                   const SortScratch& scratch, ThreadPool& pool) {
  const Index digits = Index{1} << bits;
  const Index part_size = ceil_div(count, scratch.parts);
  const auto digit = [=](std::uint64_t entry) { return static_cast<Index>(entry >> (32 + shift)) & (digits - 1); };
  pool.run_ranges(count, part_size, [&](Index begin, Index end, int) {
    std::int32_t* counts = scratch.counts + begin / part_size * digits;
    std::fill_n(counts, digits, 0);
    for (Index at = begin; at < end; ++at) ++counts[digit(source(at))];
  });
  const Index parts = ceil_div(count, part_size);
  std::int32_t next = 0;
  for (Index value = 0; value < digits; ++value) {
    for (Index part = 0; part < parts; ++part) next += std::exchange(scratch.counts[part * digits + value], next);
  }
  pool.run_ranges(count, part_size, [&](Index begin, Index end, int) {
    std::int32_t* places = scratch.counts + begin / part_size * digits;
    for (Index at = begin; at < end; ++at) {
      const std::uint64_t entry = source(at);
      target[places[digit(entry)]++] = entry;
    }
  });
}

const std::uint64_t* sort_keys(const GroupKeys& args, const SortScratch& scratch, ThreadPool& pool) {
  const Index key_bits = std::bit_width(args.bank_rows);
  const Index passes = ceil_div(key_bits, SortScratch::kMostDigitBits);
  const auto bits = static_cast<int>(ceil_div(key_bits, passes));
  const auto unsorted = [keys = args.keys](Index at) { return std::uint64_t{keys[at]} << 32 | at; };
  sort_by_digit(unsorted, args.key_count, 0, bits, scratch.entries[0], scratch, pool);
  for (int pass = 1; pass < passes; ++pass) {
    const auto previous = [entries = scratch.entries[(pass - 1) % 2]](Index at) { return entries[at]; };
    sort_by_digit(previous, args.key_count, pass * bits, bits, scratch.entries[pass % 2], scratch, pool);
  }
  return scratch.entries[(passes - 1) % 2];
}

void group(const GroupKeys& args, const SortScratch& scratch, ThreadPool& pool) {
  const std::uint64_t* sorted = sort_keys(args, scratch, pool);
  const KeyGroups groups = args.groups;
  const std::uint32_t slack = args.bank_rows;
  const Index key_count = args.key_count;
  std::int32_t count = 0;
  std::int32_t at = 0;
  // Every key is written as if it began a group, and kept only if it does: a branch here would be a coin toss.
  for (std::uint32_t previous = slack; at < key_count; ++at) {
    const auto key = static_cast<std::uint32_t>(sorted[at] >> 32);
    if (key == slack) break;
    groups.order[at] = static_cast<std::int32_t>(sorted[at]);
    groups.rows[count] = key;
    groups.starts[count] = at;
    count += key != std::exchange(previous, key) ? 1 : 0;
  }
  groups.starts[count] = at;
  *groups.count = count;
}

struct SumScratch {
  float* carried;  // [chunks, W]: what a chunk adds to a row that began before it

  SumScratch(const SumRowGradients& args, ScratchAllocator& allocator)
      : carried(allocator.take<float>(ceil_div(args.gradients.rows, kKeysPerTask) * args.gradients.width)) {}
};

void sum_gradients(const SumRowGradients& args, const SumScratch& scratch, ThreadPool& pool) {
  const Segments rows{args.groups.starts, *args.groups.count};
  const Index width = args.gradients.width;
  pool.run_ranges(rows.positions(), kKeysPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    const Input gradients = args.gradients;
    const Output sums = args.sums;
    const std::int32_t* order = args.groups.order;
    for (Index at = begin; at < end; ++at) prefetch(gradients.row(order[at]), width);
    Index row = rows.owner(begin);
    for (Index from = begin; from < end; ++row) {
      const Index to = std::min(end, rows.end(row));
      float* target = from == rows.begin(row) ? sums.row(row) : scratch.carried + begin / kKeysPerTask * width;
      for_columns(width, [&](auto at) {
        Floats sum = at.load(gradients.row(order[from]));
        for (Index key = from + 1; key < to; ++key) sum = sum + at.load(gradients.row(order[key]));
        at.store(sum, target);
      });
      from = to;
    }
  });
  for (Index begin = kKeysPerTask; begin < rows.positions(); begin += kKeysPerTask) {
    const Index row = rows.owner(begin);
    if (rows.begin(row) < begin)
      put_row(scratch.carried + begin / kKeysPerTask * width, width, args.sums.row(row), true);
  }
}

}  // namespace

void add_row_kernels(Kernels& kernels) {
  kernels.add(gather);
  kernels.add(group);
  kernels.add(sum_gradients);
  kernels.add(update);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_row_kernels)
