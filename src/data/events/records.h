#pragma once

#include "data/events/rows.h"

namespace din {

/// Some rows with all that they refer to.
struct RowsOfLog {
  /// `lines` are as for LogRows. If negatives were drawn, `drawn` says which rows they are.
  RowsOfLog(std::string log_name, std::shared_ptr<const EventStore> log_store, Schema model_schema,
            std::vector<ValueSource> kept_columns, EventTable lines, PagedArray<std::uint32_t> order,
            PagedArray<std::uint8_t> drawn, ThreadPool& pool, Index training_rows = 0);

  /// Returns one of the words that a row has for Schema::row_features().
  std::uint32_t row_feature(Index row, std::size_t at) const {
    const WordReader& reader = rows.readers[at];
    if (reader.from != ValueSource::kCounter) return reader(rows.table.line(row));
    return std::bit_cast<std::uint32_t>(counters[turns[row] * counter_numbers + reader.offset]);
  }

  std::string name;  // for messages
  std::shared_ptr<const EventStore> store;
  Schema schema;
  std::vector<ValueSource> kept;  // columns that are carried along as text
  LogRows rows;
  PagedArray<std::uint8_t> is_drawn;  // If negatives were drawn, this gives the labels.
  Index counter_numbers = 0;
  PagedArray<float> counters;       // [rows, counter_numbers], in order of time
  PagedArray<std::uint32_t> turns;  // by row: its place in that order
};

/// Opens the rows from `first` up to `end`, as the records that a RowPlan of their schema wants. Those columns are
/// found by name, and the kept ones must come last.
OpenRecords records_of(std::shared_ptr<const RowsOfLog> log, Index first, Index end);

}  // namespace din
