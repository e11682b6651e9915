#pragma once

#include "data/events/store.h"

namespace din {

/// The rows that a log gives for training: those of each split together, in order of time.
struct ChosenRows {
  EventTable lines;
  std::array<Index, 4> starts{};       // of each split's rows, and their end
  PagedArray<std::uint8_t> is_drawn;   // by row: whether it is a drawn negative
  std::string split;                   // how they were split, for people
  std::vector<Index> training_clicks;  // These two are for a shortlist, by the item's code.
  std::vector<Index> last_training_events;
  PagedArray<std::uint32_t> by_time;  // the rows' numbers in the order of their events, or empty if that is their own
  bool is_split_by_time = false;

  // These two are for an update.
  std::vector<std::int32_t> validation_twins;  // By training row: the validation row of its event, or -1.
  Index rows_of_whole_log = 0;                 // So many would be training rows if all older events were taken.
};

/// Splits the events, thins the unclicked training rows out, and draws negatives where every event is a click. Throws
/// InputError if no row is left for training, unless it is for an update.
ChosenRows choose_rows(const EventStore& store, const Schema& schema, ThreadPool& pool);

/// Both throw InputError, with all that may explain it.
void require_validation_rows(const EventStore& store, const ChosenRows& rows);
[[noreturn]] void refuse_split(const EventStore& store, const ChosenRows& rows, std::string_view cause);

}  // namespace din
