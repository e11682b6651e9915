#pragma once

#include "data/events/row_choice.h"

namespace din {

/// Returns the row features [items, features] of the store's catalogue, in its codes, for training. An item's place is
/// its code less 1. What only the log says of an item is as in its last training event, and what does not describe it
/// is 0.
PagedArray<std::uint32_t> catalogue_features(const EventStore& store, const Schema& schema, const ChosenRows& rows);

/// The clicks of a held-out split for which the catalogue is ranked.
struct HeldOutClicks {
  std::vector<std::uint32_t> rows;  // within the split
  EventTable lines{std::vector<StoredColumn>()};
};

/// Returns all of the split's clicks, or so many as are affordable, evenly spaced.
HeldOutClicks held_out_clicks(const EventStore& store, const Schema& schema, const ChosenRows& rows, Split split);

}  // namespace din
