#pragma once

#include "data/events/counted_log.h"

namespace din {

/// Writes those of a row's features that no counter gives, and leaves the others alone. Several threads call it at
/// once.
using WriteOwnFeatures = std::function<void(const std::uint32_t* line, std::uint32_t* row_features)>;

/// Returns the row features of all those rows, [rows, LogSpec::row_features], for reading only.
///
/// Those of a large log are kept in the cache. If the rows are as they were, that file is mapped. Otherwise the
/// counters are copied from it up to the first row that has changed or knows a changed event, and counted from there.
/// The bits are the same either way. Throws RunError if a cache that the config asks for cannot be written.
PagedArray<std::uint32_t> row_features_with_counters(const EventStore& store, RowsInTime rows,
                                                     const WriteOwnFeatures& write_own, ThreadPool& pool);

}  // namespace din
