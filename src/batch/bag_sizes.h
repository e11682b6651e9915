#pragma once

#include "core/thread_pool.h"
#include "data/rows/dataset.h"
#include "models/network/network.h"

namespace din {

/// For some look-ups of bags, how many ids each row of the data has in all: in its own bag, or in those of its events.
/// That is all that the host must know of bags that the device packs.
class BagSizes {
 public:
  BagSizes(const std::vector<const Lookup*>& lookups, const Dataset& data, ThreadPool& pool);

  /// Returns a number for each of the look-ups.
  const std::uint32_t* of_row(Index data_row) const { return &sizes_[data_row * count_]; }

 private:
  Index count_;
  LargeVector<std::uint32_t> sizes_;  // [rows, look-ups]
};

}  // namespace din
