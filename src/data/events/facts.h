// What is known of the impressions at each time.
#pragma once

#include "data/events/join.h"

namespace din {

/// Calls `visit(time)` once for each later time at which some outcomes of a wide impression became known.
template <class Visit>
void for_update_times(const Join& join, const std::uint32_t* impression, const Visit& visit) {
  const std::vector<Join::Outcome>& outcomes = join.outcomes();
  for (auto outcome = outcomes.begin(); outcome != outcomes.end(); ++outcome) {
    const Time time = outcome->known_at(impression);
    const auto is_then = [&](const Join::Outcome& other) { return other.known_at(impression) == time; };
    if (time > EventTable::time_in(impression) && std::none_of(outcomes.begin(), outcome, is_then)) visit(time);
  }
}

/// Writes the line that says what became known of a wide impression at that time. At its own time that is the
/// impression with the outcomes that it had then. Later it is an *update*, in which all other outcomes are missing.
void write_fact(const Join& join, const std::uint32_t* impression, Time time, std::span<std::uint32_t> fact);

/// Returns the impressions' facts in a store's order, with the updates of a time, user and item after its impressions.
EventTable facts_of_impressions(const Join& join, const EventTable& impressions, const LogSpec& spec,
                                const Vocabulary& users, const Vocabulary& items, ThreadPool& pool, const Path& pages);

/// Returns how long each outcome may take: its given window, or else the time within which 99 in 100 have come.
std::vector<Time> windows_of(const Join& join, const EventTable& impressions, Time end);

/// Returns the share of the newest impressions that will get that outcome, a flag. A young one counts by the share of
/// the hits that come within its age. It goes back as far as it takes to be within some two in a hundred.
double recent_rate(const Join::Outcome& outcome, const EventTable& impressions, Time window, Time end);

/// Returns the impressions with only their own `columns`. An outcome whose window is still open at `end` is missing.
/// That holds even if it has come, since otherwise the youngest rows would all be hits.
EventTable settled_impressions(const Join& join, const EventTable& impressions,
                               const std::vector<StoredColumn>& columns, std::span<const Time> windows, Time end,
                               ThreadPool& pool, const Path& pages);

}  // namespace din
