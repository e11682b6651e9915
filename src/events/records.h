#pragma once

#include "events/rows.h"

namespace din {

/// Some rows with all that they refer to.
struct RowsOfLog {
  std::string name;  // for messages
  std::shared_ptr<const EventStore> store;
  Schema schema;
  std::vector<ValueSource> kept;  // columns that are carried along as text
  LogRows rows;
  PagedArray<std::uint8_t> is_drawn;  // If negatives were drawn, this gives the labels.
};

/// Opens the rows from `first` up to `end`, as the records that a RowPlan of their schema wants. Those columns are
/// found by name, and the kept ones must come last.
OpenRecords records_of(std::shared_ptr<const RowsOfLog> log, Index first, Index end);

}  // namespace din
