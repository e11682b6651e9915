// Counters: what the events before a row say about its user, its item, or any other keys of it.
#pragma once

#include "data/events/counted_log.h"

namespace din {

/// Returns how many numbers a counter gives each row.
inline Index counter_width(const CounterSpec& counter, Index outcomes) {
  return std::ssize(counter.half_lives) * (1 + outcomes) + (counter.has_ages ? 2 : 0);
}

/// Some counters for some rows. A row sees only the events that is_known_at() its time, and no other row affects it.
///
/// It walks through the events and the rows in order of time, with each key's sums in memory. If those would take more
/// than its share of memory, it walks several times, each time with some of the keys.
class Counting {
 public:
  /// Gets the numbers, [end - begin, width()], of the rows with those turns. Several threads call it at once.
  using Sink = std::function<void(Index begin, Index end, const float* numbers)>;

  /// These are the store's counters. The store, the rows and the pool must outlive this.
  Counting(const EventStore& store, RowsInTime rows, ThreadPool& pool);
  /// This is one counter over the main log, with outcomes of its own.
  Counting(const EventStore& store, CounterSpec counter, std::vector<EventOutcome> outcomes, RowsInTime rows,
           ThreadPool& pool);

  const std::vector<CounterSpec>& counters() const { return counters_; }
  const CountedLog& log(LogKind kind) const { return *logs_[kind]; }
  /// A row's numbers are those of all counters, end to end.
  Index width() const { return starts_.back(); }
  Index start_of(std::size_t counter) const { return starts_[counter]; }

  /// Gives the numbers of all rows from `first_turn` on. They do not depend on that turn or on `most_bytes`, which
  /// limits the sums in memory. By default that is 16 bytes an event, and 64 MiB at least.
  void run(Index first_turn, const Sink& sink, std::optional<Index> most_bytes = {}) const;

 private:
  const EventStore& store_;
  RowsInTime rows_;
  ThreadPool& pool_;
  std::vector<CounterSpec> counters_;
  std::array<std::optional<CountedLog>, 2> logs_;
  std::vector<Index> starts_{0};
};

}  // namespace din
