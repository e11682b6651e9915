#pragma once

#include "data/events/counted_log.h"

namespace din {

/// Numbers a counter's keys from 1 to size(), so that their sums can lie in an array.
///
/// If the key's columns have few combinations, a slot is worked out from their codes. Otherwise, as for a user and an
/// item, only those keys get one that have an event which a later row with that key knows. Most such keys have none.
class KeySlots {
 public:
  static constexpr std::uint32_t kNone = 0;       // No row knows an event with this key.
  static constexpr std::uint32_t kMissing = ~0U;  // The key lacks one of its values.

  /// Serves the rows from `first_turn` on. `most_slots` is how many combinations count as few. The log and the rows
  /// must outlive this.
  KeySlots(const EventStore& store, const CounterSpec& counter, const CountedLog& log, RowsInTime rows,
           Index first_turn, Index most_slots, ThreadPool& pool);

  Index size() const { return size_; }

  std::uint32_t of_event(Index event) const {
    if (are_listed_) return of_events_[event];
    return slot_from([line = events_.line(event)](const KeyColumn& column) { return column.of_event(line); });
  }

  std::uint32_t of_row(Index turn) const {
    if (are_listed_) return of_rows_[turn - first_turn_];
    return slot_from([line = rows_.line(turn)](const KeyColumn& column) { return column.of_row(line); });
  }

 private:
  template <class CodeOf>
  std::uint32_t slot_from(const CodeOf& code_of) const {
    std::uint32_t slot = 0;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const std::uint32_t code = code_of(columns_[at]);
      if (code == 0) return kMissing;
      slot = slot * sizes_[at] + code - 1;
    }
    return slot + 1;
  }

  void list_slots(const CountedLog& log, const Path& pages, ThreadPool& pool);

  const EventTable& events_;
  RowsInTime rows_;
  Index first_turn_;
  std::vector<KeyColumn> columns_;
  std::vector<std::uint32_t> sizes_;  // of those
  Index size_ = 0;
  bool are_listed_ = false;
  PagedArray<std::uint32_t> of_events_;
  PagedArray<std::uint32_t> of_rows_;
};

}  // namespace din
