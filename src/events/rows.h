#pragma once

#include "events/counters.h"

namespace din {

/// All that a model reads for some rows, from the events before each, in the store's codes. Training and scoring both
/// get their rows from here, so they cannot disagree.
struct LogRows {
  /// Each event is held once, and a row's history is a range of them.
  struct History {
    std::vector<WordReader> fields;
    PagedArray<std::uint32_t> words;    // [events, fields], by user and then by time. An age is wrapped_seconds().
    PagedArray<std::uint32_t> firsts;   // by row
    PagedArray<std::uint32_t> lengths;  // by row
  };

  /// `lines` has each row's user, item, time and own columns. The store must outlive this.
  LogRows(const EventStore& store, const Schema& schema, EventTable lines, ThreadPool& pool);

  /// Returns one of the words that a row has for Schema::singles().
  std::uint32_t single(Index row, std::size_t at) const {
    const WordReader& reader = readers[at];
    if (reader.from != ValueSource::kCounter) return reader(table.line(row));
    return std::bit_cast<std::uint32_t>(counters[counter_of_single[at]].of_row(row)[reader.offset]);
  }
  /// Writes all those words of the rows from `begin` up to `end` into `singles` [rows, singles].
  void write_singles(Index begin, Index end, std::span<std::uint32_t> singles) const;
  /// Returns one of a row's ids, such as its group or its request, or a text that is carried along.
  std::string text_of(const WordReader& column, Index row) const;

  EventTable table;
  PagedArray<std::uint32_t> by_time;  // the rows' numbers
  std::vector<WordReader> readers;    // of the singles
  std::vector<CounterValues> counters;
  std::vector<std::size_t> counter_of_single;
  std::vector<History> histories;
};

/// Returns the numbers of those `events` of a log, by user and then by time.
PagedArray<std::uint32_t> sorted_by_user(const EventStore& store, const EventTable& log,
                                         std::span<const std::uint32_t> events);

}  // namespace din
