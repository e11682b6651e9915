#include "models/batch.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

Index bucket(Index positions) {
  const auto octave = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(positions)));
  return round_up(std::max<Index>(positions, 1), std::max(Extents::kPositionUnit, octave / 8));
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
};

}  // namespace

Extents extents_of(const Dataset& data, RowIndices rows) {
  Extents extents{std::ssize(rows), {}};
  for (const Dataset::List& list : data.lists) {
    Index positions = 0;
    for (const std::uint32_t row : rows) positions += list.length(row);
    extents.positions.push_back(bucket(positions));
  }
  return extents;
}

Extents largest_extents(const Dataset& data, RowIndices order, Index batch_size) {
  Extents largest{std::min(batch_size, std::ssize(order)), std::vector<Index>(data.lists.size())};
  for (Index first = 0; first < std::ssize(order); first += batch_size) {
    const Extents batch = extents_of(data, batch_of(order, first, batch_size));
    for (std::size_t list = 0; list < data.lists.size(); ++list) {
      largest.positions[list] = std::max(largest.positions[list], batch.positions[list]);
    }
  }
  return largest;
}

BatchLayout::BatchLayout(const Network& network, Extents batch_extents)
    : extents(std::move(batch_extents)), banks(network.tables().banks.size()), bytes(footprint(sizeof(BatchHeader))) {
  const auto take_words = [&](Index count) { return std::exchange(bytes, bytes + footprint(float_bytes(count))); };
  labels = take_words(extents.rows);
  for (std::size_t list = 0; list < extents.positions.size(); ++list) offsets.push_back(take_words(extents.rows + 1));
  for (const Lookup& lookup : network.lookups()) {
    Index& count = banks[lookup.bank].count;
    first_keys.push_back(count);
    count += extents.along(lookup.value.axis) * std::ssize(lookup.first_keys);
    if (count >= std::numeric_limits<std::int32_t>::max()) {
      throw InputError(fmt::format("a batch of {} rows holds {} ids, and the limit is 2^31.\n  Lower the batch size.",
                                   extents.rows, count));
    }
  }
  for (Keys& keys : banks) keys.place = take_words(keys.count);
}

void pack_batch(const Network& network, const BatchLayout& layout, const Dataset& data, RowIndices rows,
                std::byte* batch, ThreadPool& pool) {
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
      const KeyWriter writer{lookup,
                             at<std::uint32_t>(batch, layout.banks[lookup.bank].place) + layout.first_keys[index]};
      if (lookup.value.axis == Axis::rows()) {
        for (Index row = begin; row < end; ++row) writer.write(&data.singles[rows[row] * data.single_count], 0, 1, row);
        continue;
      }
      const Dataset::List& list = data.lists[lookup.value.axis.number];
      const auto* offsets = at<std::int32_t>(batch, layout.offsets[lookup.value.axis.number]);
      for (Index row = begin; row < end; ++row) {
        const Index length = offsets[row + 1] - offsets[row];
        if (length > 0)
          writer.write(&list.ids[list.offsets[rows[row]] * list.fields], list.fields, length, offsets[row]);
      }
      if (end < count) continue;
      const Index columns = std::ssize(lookup.first_keys);
      std::fill(writer.keys + offsets[count] * columns, writer.keys + layout.extents.along(lookup.value.axis) * columns,
                static_cast<std::uint32_t>(network.tables().banks[lookup.bank].rows));
    }
  });
}

}  // namespace din
