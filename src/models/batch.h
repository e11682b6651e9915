// A batch as the back end receives it: one run of bytes, so one copy.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/pass.h"
#include "core/schedule.h"
#include "data/dataset.h"
#include "data/negatives.h"
#include "models/network.h"

namespace din {

using RowIndices = std::span<const std::uint32_t>;

/// The rows of `order` from `first` on: `size` of them, or as many as are left.
inline RowIndices batch_of(RowIndices order, Index first, Index size) {
  return order.subspan(first, std::min(size, std::ssize(order) - first));
}

/// Where a batch comes from.
struct BatchRows {
  const Dataset& data;
  RowIndices rows;
  std::span<const std::optional<NegativeSampler>> samplers{};  // by history, for training with sampled negatives
  Index epoch = 0;
};

/// What differs between steps besides the rows. It comes first in a batch.
struct BatchHeader {
  StepRates rates;
  Index step = 0;
  Index first_row = 0;  // where a scored batch's results go
};

/// The bucket of a batch. Capacities go up in steps of at most an eighth, and depend on the batch alone.
Extents extents_of(const Network& network, const Dataset& data, RowIndices rows);

/// Extents that hold each batch of `order`.
Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size);

/// The header, then labels [B], offsets [B + 1] for each list, and each bank's keys. Places are in bytes.
struct BatchLayout {
  struct Keys {
    std::size_t place = 0;
    Index count = 0;
  };

  /// Throws InputError if the batch has 2^31 keys or more.
  BatchLayout(const Network& network, Mode mode, Extents extents);

  bool holds(const Lookup& lookup) const { return mode != Mode::kScoring || lookup.source == Lookup::kAlways; }

  Mode mode;
  Extents extents;
  std::size_t labels = 0;
  std::vector<std::size_t> offsets;  // by list
  std::vector<Keys> banks;
  std::vector<Index> first_keys;  // by look-up, within its bank's keys
  std::size_t bytes = 0;
};

/// Writes all of a batch but its header.
void pack_batch(const Network& network, const BatchLayout& layout, const BatchRows& source, std::byte* batch,
                ThreadPool& pool);

}  // namespace din
