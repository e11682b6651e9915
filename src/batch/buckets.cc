#include "batch/buckets.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "batch/windows.h"
#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

Index octave_of(Index count) { return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(count))); }

/// Rounds up to a multiple of `unit`, and to one of `steps` values between two powers of two.
Index bucket(Index count, Index unit, Index steps) {
  return round_up(std::max<Index>(count, 1), std::max(unit, octave_of(count) / steps));
}

/// Turns each list's count of positions into its capacity. Every list that varies multiplies the buckets, so a short
/// one goes up in the steps of the longest history, beside which its slack costs little, but no further than doubling.
void round_lists_up(Index histories, Extents& extents) {
  const std::span<Index> counts(extents.positions);
  const Index shared_step = histories > 0 ? octave_of(std::ranges::max(counts.first(histories))) / 8 : 0;
  for (Index list = 0; list < std::ssize(counts); ++list) {
    const Index unit = std::max(Extents::kPositionUnit, std::min(shared_step, octave_of(counts[list])));
    counts[list] = bucket(counts[list], unit, list < histories ? 8 : 4);
  }
}

void add_history(const Network& network, Index positions, Index longest, Extents& extents) {
  extents.positions.push_back(positions);
  if (network.graph().asks_for_longest_lists()) extents.longest.push_back(bucket(longest, 2, 2));
}

}  // namespace

Index bucket_of_rows(Index rows) { return bucket(rows, 1, 16); }

void require_few_ids(Index total) {
  if (total < std::numeric_limits<std::int32_t>::max()) return;
  throw InputError(fmt::format("a batch's lists hold {} ids, and the limit is 2^31.\n  Lower the batch size.", total));
}

Extents bucket_of(const Network& network, const BatchRows& batch,
                  const std::vector<std::vector<std::int32_t>>& all_offsets, const std::vector<std::int32_t>& groups,
                  const std::vector<KeptEvents>& histories) {
  Extents extents{std::ssize(batch.rows), {}, {}, batch.team_rows, batch.stands_in};
  for (const std::vector<std::int32_t>& offsets : all_offsets) {
    if (extents.positions.size() >= batch.data.lists.size()) {
      extents.positions.push_back(offsets.back());
      continue;
    }
    Index longest = 0;
    for (std::size_t group = 1; group < offsets.size(); ++group)
      longest = std::max<Index>(longest, offsets[group] - offsets[group - 1]);
    add_history(network, offsets.back(), longest, extents);
    Index spread = 0;
    for (Index row = 0; row < std::ssize(groups); ++row) spread += histories[extents.positions.size() - 1].length(row);
    if (!groups.empty()) extents.spread_positions.push_back(bucket(spread, Extents::kPositionUnit, 8));
  }
  round_lists_up(std::ssize(batch.data.lists), extents);
  if (!groups.empty()) extents.groups = bucket(groups.back() + 1, 1, 2);
  return extents;
}

Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size,
                        const TrainingDraws* draws) {
  Extents extents{std::min(batch_size, std::ssize(order)), {}, {}};
  for (const Dataset::List& list : data.lists) {
    const Network::Search* search = network.search(&list - data.lists.data());
    const bool has_windows = draws != nullptr && draws->windows == &list - data.lists.data();
    Index most = 0;
    Index longest = 0;
    for (Index first = 0; first < std::ssize(order); first += batch_size) {
      Index positions = 0;
      WindowWalk walk(list);
      for (const std::uint32_t row : batch_of(order, first, batch_size)) {
        if (has_windows && walk.join(row) > 0) continue;
        const Index length = search != nullptr ? std::min(list.length(row), search->spec.top) : list.length(row);
        positions += length;
        longest = std::max(longest, length);
      }
      most = std::max(most, positions);
      data.note_read(batch_size);
    }
    add_history(network, most, longest, extents);
  }
  for (const Lookup& lookup : network.lookups()) {
    if (!lookup.is_bag()) continue;
    const Dataset::List& bags = data.bags[lookup.columns[0].table];
    const double usual = static_cast<double>(bags.ids.size()) / static_cast<double>(bags.offsets.size());
    extents.positions.push_back(
        static_cast<Index>(1.1 * usual * static_cast<double>(extents.along(lookup.origin.axis))));
  }
  round_lists_up(std::ssize(data.lists), extents);
  return extents;
}

}  // namespace din
