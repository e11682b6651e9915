#pragma once

#include "batch/rows.h"

namespace din {

/// The order in which an update learns its rows. The new ones come in parts, in order of time, and each part is
/// shuffled together with a share of the older rows. So a part can be scored before any of it is learned.
struct UpdateOrder {
  struct Part {
    Index end;         // of its new rows, which begin where those of the part before end
    Index first_step;  // The steps before this one have learned none of them.
  };

  std::vector<std::uint32_t> rows;
  std::vector<Part> parts;
};

/// `shuffled` has the training rows in the order of an epoch, in which those of a group are neighbours. By row,
/// `groups` has its group's number, and `new_rows` its number among the new rows or -1. `ends` are those of the parts.
UpdateOrder order_of_update(RowIndices shuffled, std::span<const std::uint32_t> groups,
                            std::span<const std::int32_t> new_rows, const std::vector<Index>& ends, Index batch_size);

}  // namespace din
