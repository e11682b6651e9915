// How a sharded bank's keys are dealt out, and the kernels that find where a batch's rows lie.
#pragma once

#include <cstdint>

#include "tables/rows.h"

namespace din {

/// Key k goes to rank k % ranks, so that popular ids spread evenly. Renumbered, each rank's keys are one run.
struct Shards {
  Shards(Index bank_rows, int count) : ranks(count), rows(ceil_div(bank_rows, count)) {}

  DIN_HOST_DEVICE std::uint32_t renumbered(std::uint32_t key) const { return key % ranks * rows + key / ranks; }
  /// One past the last renumbered key, and so the key of the slack among them.
  DIN_HOST_DEVICE std::uint32_t key_space() const { return ranks * rows; }

  std::uint32_t ranks;
  std::uint32_t rows;  // of each
};

struct RenumberKeys {
  Shards shards;
  std::uint32_t bank_rows;
  const std::uint32_t* keys;  // [K]
  Index key_count;
  std::uint32_t* renumbered;  // [K]

  DIN_HOST_DEVICE void write(Index at) const {
    renumbered[at] = keys[at] < bank_rows ? shards.renumbered(keys[at]) : shards.key_space();
  }
};

/// After GroupKeys on the renumbered keys, finds each key among the distinct rows and counts those of each rank.
struct LocateKeys {
  static constexpr std::uint32_t kNowhere = ~0U;

  Shards shards;
  const std::uint32_t* renumbered;  // [K]
  Index key_count;
  KeyGroups groups;
  std::uint32_t* places;  // [K]: each key's among the distinct rows, or kNowhere for the slack
  std::int32_t* counts;   // [ranks]

  /// Returns how many of the distinct rows are below `key`.
  DIN_HOST_DEVICE std::int32_t rows_below(std::uint32_t key) const {
    std::int32_t low = 0;
    for (std::int32_t high = *groups.count; low < high;) {
      const std::int32_t middle = low + (high - low) / 2;
      if (groups.rows[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
  DIN_HOST_DEVICE void count_rows_of(std::uint32_t rank) const {
    counts[rank] = rows_below((rank + 1) * shards.rows) - rows_below(rank * shards.rows);
  }
};

}  // namespace din
