#pragma once

#include <functional>
#include <memory>
#include <span>

#include "data/events/indexed_log.h"

namespace din {

class EventSums;

/// The counters over one log, for any user at any time. They equal those of Counting.
///
/// A counter keeps a list of each key's events, with their sums at every 64th and at the last. One by the user does so
/// only for busy users, since a request can walk through the events of any other. An event that comes very late is
/// summed up apart, so such sums may differ from Counting's in the last bits of a float64.
class CounterIndex {
 public:
  /// Both must outlive this.
  CounterIndex(const EventStore& store, LogKind kind, const IndexedLog& log);
  ~CounterIndex();
  CounterIndex(const CounterIndex&) = delete;
  CounterIndex& operator=(const CounterIndex&) = delete;

  /// Writes this log's counters into `row_features`, [rows, features]. `lines` are those rows as the main log would
  /// have them, all of one user at one time. The lines of `more_events` count as if the log had them too.
  /// Any number of threads may call it.
  void write(Matrix<const std::uint32_t> lines, Matrix<const std::uint32_t> more_events, const UnknownIds& unknown_ids,
             Matrix<std::uint32_t> row_features) const;

  /// Counts the events that the log has got since the last call.
  void catch_up();

  /// Stops counting some events that have been counted, before they leave the log.
  void remove(std::span<const std::uint32_t> events);

  /// Calls `change`, which may give those distinct events other attributes of their items or users, and moves them to
  /// their new keys.
  void follow_attributes(std::span<const std::uint32_t> events, const std::function<void()>& change);

 private:
  class Counter;

  /// Appends an event's outcomes.
  void read_outcomes(Index event, std::vector<float>& values) const;
  /// `outcomes` are the event's own.
  void add_to(EventSums& sums, Index event, std::span<const float> outcomes) const;

  const IndexedLog& log_;
  const std::vector<EventOutcome>& outcomes_;
  std::vector<std::function<float(const std::uint32_t*)>> outcome_readers_;
  CounterSpec of_all_events_{.half_lives = {HUGE_VAL}};
  std::vector<std::unique_ptr<Counter>> counters_;  // If there are any, the first is that one.
};

}  // namespace din
