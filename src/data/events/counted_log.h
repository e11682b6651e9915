#pragma once

#include "core/thread_pool.h"
#include "data/events/event_sums.h"
#include "data/events/store.h"

namespace din {

/// Some rows in order of time. A row's *turn* is its place in that order.
struct RowsInTime {
  Index size() const { return std::ssize(by_time); }
  const std::uint32_t* line(Index turn) const { return table.line(by_time[turn]); }
  Time time(Index turn) const { return table.time(by_time[turn]); }

  const EventTable& table;
  std::span<const std::uint32_t> by_time;  // the rows' numbers
};

/// One column that a counter goes by. It gives codes from 1 to size(), or 0 for a missing value. A list goes by its
/// first id.
class KeyColumn {
 public:
  KeyColumn(const EventStore& store, const ValueSource& source, const EventTable& events, const EventTable& rows);

  std::uint32_t of_event(const std::uint32_t* line) const { return code_of(of_events_(line)); }
  std::uint32_t of_row(const std::uint32_t* line) const { return code_of(of_rows_(line)); }
  const Vocabulary& ids() const { return firsts_ ? firsts_->ids : *of_events_.dictionary; }
  Index size() const { return ids().size(); }

 private:
  std::uint32_t code_of(std::uint32_t word) const { return firsts_ ? firsts_->codes[word] : word; }

  WordReader of_events_;
  WordReader of_rows_;
  std::shared_ptr<const FirstIds> firsts_;
};

/// What all counters over one log share, for some rows. The store and the rows must outlive it.
struct CountedLog {
  CountedLog(const EventStore& store, LogKind kind, std::vector<EventOutcome> log_outcomes, RowsInTime rows,
             ThreadPool& pool);

  std::span<const float> outcomes_of(Index event) const {
    return {values.data() + event * outcomes.size(), outcomes.size()};
  }

  const EventTable& events;
  std::vector<EventOutcome> outcomes;
  PagedArray<float> values;         // [events, outcomes]
  PagedArray<std::uint32_t> known;  // by turn: how many events, from the first on, is_known_at() that row's time
};

}  // namespace din
