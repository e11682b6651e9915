// Counters: what the events before a row say about its user, its item, or any other keys of it.
#pragma once

#include "core/thread_pool.h"
#include "events/store.h"

namespace din {

/// Returns how many numbers a counter gives each row.
inline Index counter_width(const CounterSpec& counter, Index outcomes) {
  return std::ssize(counter.half_lives) * (1 + outcomes) + (counter.has_ages ? 2 : 0);
}

/// One counter's numbers for some rows, in the order of their keys.
struct CounterValues {
  Index width = 0;
  PagedArray<float> numbers;         // [rows, width]
  PagedArray<std::uint32_t> places;  // of each row among those

  const float* of_row(Index row) const { return &numbers[places[row] * width]; }
};

/// Returns the values of each of the store's counters. `by_time` holds the rows' numbers in order of time. A row sees
/// only the events that is_known_at() its time, and no other row affects it.
std::vector<CounterValues> count_events(const EventStore& store, const EventTable& rows,
                                        std::span<const std::uint32_t> by_time, ThreadPool& pool);

/// Returns a counter by item without decay. Its second number is the rate of that outcome.
CounterValues item_rates_so_far(const EventStore& store, const EventOutcome& outcome, const EventTable& rows,
                                std::span<const std::uint32_t> by_time);

}  // namespace din
