// A step is recorded once for a bucket of batches whose lists are about equally long. These functions give the buckets.
#pragma once

#include "batch/kept_events.h"
#include "batch/rows.h"
#include "models/network/network.h"

namespace din {

/// Throws InputError if a batch has 2^31 of something, since its offsets have 32 bits.
void require_few_ids(Index total);

/// Returns the bucket of a batch, which depends on that batch alone. Capacities go up in steps of an eighth, and for
/// bags of a quarter, but those of short lists in the steps of the longest history. `all_offsets` are by list, and
/// `groups` gives each row's group or is empty.
Extents bucket_of(const Network& network, const BatchRows& batch,
                  const std::vector<std::vector<std::int32_t>>& all_offsets, const std::vector<std::int32_t>& groups,
                  const std::vector<KeptEvents>& histories);

/// Returns extents that hold the histories of each batch of `order`, and bags of somewhat more than their usual size.
Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size,
                        const TrainingDraws* draws = nullptr);

/// Returns so many rows, or at most a sixteenth more. A scorer fills a lone batch up to that.
Index bucket_of_rows(Index rows);

}  // namespace din
