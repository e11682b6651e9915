#pragma once

#include "core/thread_pool.h"
#include "data/events/spec.h"

namespace din {

/// Which rows are to be scored from a log: its own events from some time on, or the pairs of a file.
struct RowsToScore {
  std::optional<Time> since;
  LogFile pairs;  // with its path and its way of reading
  Names kept;     // columns to be copied
};

/// Reads the log, and returns those rows in the order of their file, as the records that a model of that schema reads.
/// The kept columns must be wanted last. Throws InputError.
OpenRecords open_log_rows(LogSpec spec, const Schema& schema, RowsToScore wanted, ThreadPool& pool);

/// Gives the lines those `fields` that their file lacks, from their item's last event that is known at their time.
void fill_in_item_fields(const EventStore& store, std::vector<StoredColumn> fields, const EventTable& lines);

}  // namespace din
