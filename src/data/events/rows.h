#pragma once

#include "data/events/counters.h"

namespace din {

/// Some rows with their histories, in the store's codes. Training and scoring both get their rows from here and their
/// counters from Counting, so they cannot disagree.
struct LogRows {
  /// Each event is held once, and a row's history is a range of them.
  struct History {
    std::vector<WordReader> fields;
    PagedArray<std::uint32_t> words;         // [events, fields], by user and then by time. An age is wrapped_seconds().
    PagedArray<std::uint32_t> firsts;        // by row
    PagedArray<std::uint32_t> lengths;       // by row
    std::vector<std::uint32_t> user_starts;  // where each user's events begin, unless the log has no order
  };

  /// `lines` has each row's user, item, time and own columns. `order` has their numbers in order of time, or is empty
  /// if that is not known. The first `training_rows` are for training. The store must outlive this.
  LogRows(const EventStore& store, const Schema& schema, EventTable lines, PagedArray<std::uint32_t> order,
          ThreadPool& pool, Index training_rows = 0);

  RowsInTime in_time() const { return {table, by_time}; }
  /// Returns one of a row's ids, such as its group or its request, or a text that is carried along.
  std::string text_of(const WordReader& column, Index row) const;

  EventTable table;
  PagedArray<std::uint32_t> by_time;  // the rows' numbers
  std::vector<WordReader> readers;    // of the row features. Those of counters read nothing.
  std::vector<History> histories;
};

/// Returns the numbers of a log's events, by user and then by time.
PagedArray<std::uint32_t> sorted_by_user(const EventStore& store, const EventTable& log, ThreadPool& pool);

/// Returns the share of the main log's clicks whose item their user was known to have had, in either log.
double share_of_repeats(const EventStore& store, const Schema& schema, ThreadPool& pool);

}  // namespace din
