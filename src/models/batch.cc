#include "models/batch.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

/// Rounds up to a multiple of `unit`, and to one of `steps` values between two powers of two.
Index bucket(Index count, Index unit, Index steps) {
  const auto octave = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(count)));
  return round_up(std::max<Index>(count, 1), std::max(unit, octave / steps));
}

template <class T>
T* at(std::byte* batch, std::size_t place) {
  return reinterpret_cast<T*>(batch + place);
}

/// Some rows of the ids that a look-up reads, and where their keys go.
struct KeyWriter {
  const Lookup& lookup;
  std::uint32_t* keys;

  void write(const std::uint32_t* ids, Index stride, Index count, Index first) const {
    const Index columns = std::ssize(lookup.first_keys);
    for (Index column = 0; column < columns; ++column) {
      const std::uint32_t first_key = lookup.first_keys[column];
      const std::uint32_t* source = ids + lookup.first_column + column;
      std::uint32_t* target = keys + first * columns + column;
      for (Index row = 0; row < count; ++row) target[row * columns] = first_key + source[row * stride];
    }
  }

  /// The keys of one row's history, which start at position `first`.
  void write_history(const BatchRows& source, Index row, Index first) const {
    const Dataset::List& list = source.data.lists[lookup.value.axis.number];
    const std::uint32_t* events = list.ids.data() + list.offsets[row] * list.fields;
    if (list.length(row) == 0) return;
    if (lookup.source != Lookup::kSampledNegatives) return write(events, list.fields, list.length(row), first);
    const NegativeSampler& sampler = *source.samplers[lookup.value.axis.number];
    Random random = sampler.stream(source.epoch, row);
    for (Index event = 0; event < list.length(row); ++event)
      write(sampler.draw(random, events + event * list.fields), 0, 1, first + event);
  }
};

}  // namespace

Extents extents_of(const Network& network, const Dataset& data, RowIndices rows) {
  Extents extents{std::ssize(rows), {}, {}};
  for (const Dataset::List& list : data.lists) {
    Index positions = 0;
    Index longest = 0;
    for (const std::uint32_t row : rows) {
      positions += list.length(row);
      longest = std::max(longest, list.length(row));
    }
    extents.positions.push_back(bucket(positions, Extents::kPositionUnit, 8));
    if (network.graph().asks_for_longest_lists()) extents.longest.push_back(bucket(longest, 2, 2));
  }
  return extents;
}

Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size) {
  const auto raise = [](std::vector<Index>& most, const std::vector<Index>& other) {
    for (std::size_t list = 0; list < most.size(); ++list) most[list] = std::max(most[list], other[list]);
  };
  Extents largest = extents_of(network, data, batch_of(order, 0, batch_size));
  for (Index first = batch_size; first < std::ssize(order); first += batch_size) {
    const Extents batch = extents_of(network, data, batch_of(order, first, batch_size));
    raise(largest.positions, batch.positions);
    raise(largest.longest, batch.longest);
  }
  return largest;
}

BatchLayout::BatchLayout(const Network& network, Mode batch_mode, Extents batch_extents)
    : mode(batch_mode),
      extents(std::move(batch_extents)),
      banks(network.tables().banks.size()),
      bytes(footprint(sizeof(BatchHeader))) {
  const auto take_words = [&](Index count) { return std::exchange(bytes, bytes + footprint(float_bytes(count))); };
  labels = take_words(extents.rows);
  for (std::size_t list = 0; list < extents.positions.size(); ++list) offsets.push_back(take_words(extents.rows + 1));
  for (const Lookup& lookup : network.lookups()) {
    Index& count = banks[lookup.bank].count;
    first_keys.push_back(count);
    if (holds(lookup)) count += extents.along(lookup.value.axis) * std::ssize(lookup.first_keys);
    if (count >= std::numeric_limits<std::int32_t>::max()) {
      throw InputError(fmt::format("a batch of {} rows holds {} ids, and the limit is 2^31.\n  Lower the batch size.",
                                   extents.rows, count));
    }
  }
  for (Keys& keys : banks) keys.place = take_words(keys.count);
}

void pack_batch(const Network& network, const BatchLayout& layout, const BatchRows& source, std::byte* batch,
                ThreadPool& pool) {
  const Dataset& data = source.data;
  const RowIndices rows = source.rows;
  const Index count = std::ssize(rows);
  for (std::size_t list = 0; list < data.lists.size(); ++list) {
    auto* offsets = at<std::int32_t>(batch, layout.offsets[list]);
    offsets[0] = 0;
    for (Index row = 0; row < count; ++row) {
      offsets[row + 1] = offsets[row] + static_cast<std::int32_t>(data.lists[list].length(rows[row]));
    }
  }
  pool.run_ranges(count, 64, [&](Index begin, Index end, int) {
    // Shuffled rows lie anywhere in memory: ask for them all before waiting for any.
    for (Index row = begin; row < end; ++row) {
      __builtin_prefetch(data.singles.data() + rows[row] * data.single_count);
      for (const Dataset::List& list : data.lists)
        __builtin_prefetch(list.ids.data() + list.offsets[rows[row]] * list.fields);
      at<float>(batch, layout.labels)[row] = data.labels[rows[row]];
    }
    for (std::size_t index = 0; index < network.lookups().size(); ++index) {
      const Lookup& lookup = network.lookups()[index];
      if (!layout.holds(lookup)) continue;
      const KeyWriter writer{lookup,
                             at<std::uint32_t>(batch, layout.banks[lookup.bank].place) + layout.first_keys[index]};
      if (lookup.value.axis == Axis::rows()) {
        for (Index row = begin; row < end; ++row) writer.write(&data.singles[rows[row] * data.single_count], 0, 1, row);
        continue;
      }
      const auto* offsets = at<std::int32_t>(batch, layout.offsets[lookup.value.axis.number]);
      for (Index row = begin; row < end; ++row) writer.write_history(source, rows[row], offsets[row]);
      if (end < count) continue;
      const Index columns = std::ssize(lookup.first_keys);
      std::fill(writer.keys + offsets[count] * columns, writer.keys + layout.extents.along(lookup.value.axis) * columns,
                static_cast<std::uint32_t>(network.tables().banks[lookup.bank].rows));
    }
  });
}

}  // namespace din
