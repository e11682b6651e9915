#include "events/indexed_log.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace din {

namespace {

/// Returns the events of each of so many users or items, whose codes are in that word of a line.
std::vector<std::vector<std::uint32_t>> events_by_word(const EventTable& table, Index word, Index codes) {
  if (table.size() == 0) return {};
  std::vector<std::uint32_t> counts(codes + 1);
  for (Index event = 0; event < table.size(); ++event) ++counts[table.line(event)[word]];
  std::vector<std::vector<std::uint32_t>> lists(counts.size());
  for (std::size_t code = 0; code < counts.size(); ++code) lists[code].reserve(counts[code]);
  for (std::uint32_t event = 0; event < table.size(); ++event) lists[table.line(event)[word]].push_back(event);
  return lists;
}

}  // namespace

IndexedLog::IndexedLog(const EventStore& store, LogKind kind)
    : store_(store),
      table_(store.log(kind)),
      stored_(table_.size()),
      by_user_(events_by_word(table_, EventTable::kUserWord, store.users().size())),
      by_item_(events_by_word(table_, EventTable::kItemWord, store.items().size())) {}

void IndexedLog::append(const std::uint32_t* added) {
  const auto hash_of = [&](const Vocabulary& ids, std::uint32_t code) {
    return code > 0 ? static_cast<std::uint32_t>(stable_hash(ids.id(code), store_.spec().seed)) : 0;
  };
  const auto order_of = [&](const std::uint32_t* own) {
    return std::tuple(EventTable::time_in(own), hash_of(store_.users(), own[EventTable::kUserWord]),
                      hash_of(store_.items(), own[EventTable::kItemWord]));
  };
  const auto order_of_event = [&](Index event) { return order_of(line(event)); };
  by_user_.resize(store_.users().size() + 1);
  by_item_.resize(store_.items().size() + 1);
  std::vector<std::uint32_t>& events = by_user_[added[EventTable::kUserWord]];
  const auto alike = std::ranges::equal_range(events, order_of(added), {}, order_of_event);
  const auto is_repeated = [&](Index event) { return std::equal(added, added + table_.width, line(event)); };
  if (store_.spec().drops_repeats && std::ranges::any_of(alike, is_repeated)) return;
  has_copy_.resize(stored_);
  for (const std::uint32_t event : alike) {
    if (event >= stored_ || has_copy_[event] || !is_copy_of(line(event), added, table_)) continue;
    has_copy_[event] = true;
    return;
  }
  const auto number = static_cast<std::uint32_t>(size());
  events.insert(alike.end(), number);
  std::vector<std::uint32_t>& of_item = by_item_[added[EventTable::kItemWord]];
  of_item.insert(std::ranges::upper_bound(of_item, order_of(added), {}, order_of_event), number);
  tail_.insert(tail_.end(), added, added + table_.width);
}

IndexedLog::Events IndexedLog::known_at(Events events, Time now) const {
  const auto is_known = [&](Index event) { return is_known_at(time(event), store_.spec().gap, now); };
  if (events.empty() || is_known(events.back())) return events;
  return {events.begin(), std::partition_point(events.begin(), events.end(), is_known)};
}

}  // namespace din
