// Neighbouring rows with the same histories form a group, whose events a batch holds and computes on once.
// With train.shared_prefixes, a row may have only the first of the events of the row before it.
#pragma once

#include "batch/kept_events.h"

namespace din {

/// Sets `groups` to each row's group, counted from 0. It stays empty if there are too few repeats to be worth sharing.
/// `histories` are the batch's.
void find_groups(const Network& network, const BatchRows& batch, const std::vector<KeptEvents>& histories,
                 std::vector<std::int32_t>& groups);

/// Returns where each run of rows with the same histories starts, and then the number of rows.
std::vector<std::uint32_t> find_group_starts(const Network& network, const Dataset& data);

struct PrefixGroups {
  std::vector<std::uint32_t> rows;    // each user's together, the last first
  std::vector<std::uint32_t> starts;  // where each group begins in `rows`, and then their number
};

/// Returns groups of up to `most_rows` rows, in which each row's histories are the start of those of the row before it.
PrefixGroups find_prefix_groups(const Network& network, const Dataset& data, Index most_rows);

}  // namespace din
