#pragma once

#include <cmath>
#include <cstdint>

#include "core/tensor.h"

namespace din {

struct FoundItem {
  float score = -HUGE_VALF;
  std::int32_t place = -1;  // among the items, or -1 where too few were left

  /// Of two equal scores the earlier item's is the better.
  DIN_HOST_DEVICE bool is_worse_than(FoundItem other) const {
    return score != other.score ? score < other.score : place > other.place;
  }
};

/// Finds each user's best items by their dot product, exactly. It multiplies a block of items at a time and keeps a
/// running top K, so its memory does not grow with the items. It is no operation of a graph.
struct SearchItems {
  Input users;                   // [U, E]
  Input items;                   // [V, E]
  Segments lists;                // of `excluded`, for each user
  const std::int32_t* excluded;  // the places that a user must not get, ascending
  Matrix<FoundItem> best;        // [U, K], each row in no order
  const std::int32_t* targets;   // [U], or null: a place for each user, whose rank is wanted
  std::int32_t* ranks;           // [U]: the items that are not excluded and score at least as high as the target
  const std::uint8_t* allowed = nullptr;  // [V], or null: 0 for an item that no user may get

  /// A user's best items are a heap with the worst in front. This puts `item` in the place of that one.
  DIN_HOST_DEVICE void replace_worst(Index user, FoundItem item) const {
    FoundItem* heap = best.row(user);
    Index at = 0;
    for (Index child = 1; child < best.width; at = child, child = 2 * at + 1) {
      if (child + 1 < best.width && heap[child + 1].is_worse_than(heap[child])) ++child;
      if (!heap[child].is_worse_than(item)) break;
      heap[at] = heap[child];
    }
    heap[at] = item;
  }
};

}  // namespace din
