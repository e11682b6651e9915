#include "data/events/facts.h"

#include <cmath>

#include "data/rows/dataset.h"

namespace din {

void write_fact(const Join& join, const std::uint32_t* impression, Time time, std::span<std::uint32_t> fact) {
  std::copy_n(impression, fact.size(), fact.begin());
  std::memcpy(fact.data(), &time, sizeof time);
  const bool is_update = time > EventTable::time_in(impression);
  for (const Join::Outcome& outcome : join.outcomes()) {
    if (outcome.known_at(impression) != time)
      fact[outcome.word] = is_update ? std::bit_cast<std::uint32_t>(NAN) : outcome.word_before(impression);
  }
}

EventTable facts_of_impressions(const Join& join, const EventTable& impressions, const LogSpec& spec,
                                const Vocabulary& users, const Vocabulary& items, ThreadPool& pool, const Path& pages) {
  struct LaterLine {
    Time time;
    std::uint32_t impression;
  };
  const Index count = impressions.size();
  Index updates = 0;
  for (Index at = 0; at < count; ++at) for_update_times(join, impressions.line(at), [&](Time) { ++updates; });
  const PagedArray<LaterLine> later(updates, pages);
  auto update = later.begin();
  for (std::uint32_t at = 0; at < count && updates > 0; ++at)
    for_update_times(join, impressions.line(at), [&](Time time) { *update++ = {time, at}; });
  const LargeVector<std::uint32_t> of_users = hashes_of_ids<std::uint32_t>(users, pool, spec.seed);
  const LargeVector<std::uint32_t> of_items = hashes_of_ids<std::uint32_t>(items, pool, spec.seed);
  const auto hashes_of = [&](Index at) {
    return std::pair(of_users[impressions.user(at)], of_items[impressions.item(at)]);
  };
  std::ranges::sort(later, [&](const LaterLine& a, const LaterLine& b) {
    if (a.time != b.time) return a.time < b.time;
    return std::pair(hashes_of(a.impression), a.impression) < std::pair(hashes_of(b.impression), b.impression);
  });

  EventTable facts(spec.logs[kMainLog].columns);
  facts.absent = impressions.absent;
  facts.words = {static_cast<std::size_t>((count + updates) * facts.width), pages};
  if (updates > 0) facts.impressions = {static_cast<std::size_t>(count + updates), pages};
  const PagedArray<std::uint32_t> places(count, pages);  // of the impressions among the facts
  update = later.begin();
  for (Index next = 0, fact = 0; fact < count + updates; ++fact) {
    const bool is_update =
        update != later.end() &&
        (next == count || (update->time != impressions.time(next) ? update->time < impressions.time(next)
                                                                  : hashes_of(update->impression) < hashes_of(next)));
    if (!is_update) places[next] = static_cast<std::uint32_t>(fact);
    const Index impression = is_update ? update->impression : next++;
    write_fact(join, impressions.line(impression), is_update ? update++->time : impressions.time(impression),
               {facts.line(fact), static_cast<std::size_t>(facts.width)});
    if (updates > 0) facts.impressions[fact] = places[impression];
  }
  return facts;
}

std::vector<Time> windows_of(const Join& join, const EventTable& impressions, Time end) {
  constexpr std::size_t kFewestDelays = 100;
  constexpr Index kMostSampled = 1'000'000;
  std::vector<Time> windows;
  const Index count = impressions.size();
  // Only the older half has had the time for its slowest outcomes, and a longer window would leave too few rows.
  const Time half = count > 0 ? end / 2 - impressions.time(count / 100) / 2 : 0;
  for (const Join::Outcome& outcome : join.outcomes()) {
    std::vector<Time> delays;
    for (Index at = 0; at < count && !outcome.window; at += 1 + count / kMostSampled) {
      const std::uint32_t* line = impressions.line(at);
      if (impressions.time(at) > end - half && delays.size() >= kFewestDelays) break;
      if (outcome.is_flag ? number_in(line[outcome.word]) > 0 : !std::isnan(number_in(line[outcome.word])))
        delays.push_back(outcome.known_at(line) - impressions.time(at));
    }
    std::ranges::sort(delays);
    windows.push_back(outcome.window.value_or(
        delays.empty() ? 0 : std::min(delays[delays.size() * 99 / 100], std::max<Time>(half, 0))));
  }
  return windows;
}

double recent_rate(const Join::Outcome& outcome, const EventTable& impressions, Time window, Time end) {
  constexpr Index kEnoughHits = 2500;
  const auto value_of = [&](Index at) { return number_in(impressions.line(at)[outcome.word]); };
  std::vector<Time> delays;
  const Index settled = impressions.count_before([&](Time time) { return !is_window_open(time, window, end); });
  for (Index at = settled - 1; at >= 0 && std::ssize(delays) < 4 * kEnoughHits; --at) {
    if (value_of(at) > 0) delays.push_back(outcome.known_at(impressions.line(at)) - impressions.time(at));
  }
  if (delays.empty()) return 0;
  std::ranges::sort(delays);
  Index hits = 0;
  double exposure = 0;
  for (Index at = impressions.count_before([&](Time time) { return time <= end; }) - 1; at >= 0 && hits < kEnoughHits;
       --at) {
    if (std::isnan(value_of(at))) continue;
    hits += value_of(at) > 0 ? 1 : 0;
    exposure += static_cast<double>(std::ranges::upper_bound(delays, end - impressions.time(at)) - delays.begin());
  }
  return static_cast<double>(hits * std::ssize(delays)) / exposure;
}

EventTable settled_impressions(const Join& join, const EventTable& impressions,
                               const std::vector<StoredColumn>& columns, std::span<const Time> windows, Time end,
                               ThreadPool& pool, const Path& pages) {
  EventTable settled(columns);
  settled.absent = impressions.absent;
  settled.words = {static_cast<std::size_t>(impressions.size() * settled.width), pages};
  pool.run_ranges(impressions.size(), kLinesATask, [&](Index begin, Index after, int) {
    for (Index at = begin; at < after; ++at) {
      std::copy_n(impressions.line(at), settled.width, settled.line(at));
      for (std::size_t outcome = 0; outcome < windows.size(); ++outcome) {
        if (is_window_open(impressions.time(at), windows[outcome], end))
          settled.line(at)[join.outcomes()[outcome].word] = std::bit_cast<std::uint32_t>(NAN);
      }
    }
  });
  return settled;
}

}  // namespace din
