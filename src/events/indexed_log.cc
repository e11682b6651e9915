#include "events/indexed_log.h"

#include <algorithm>

namespace din {

IndexedLog::IndexedLog(const EventStore& store, LogKind kind)
    : store_(store), table_(store.log(kind)), stored_(table_.size()) {
  if (table_.size() == 0) return;
  std::vector<std::uint32_t> counts(store.users().size() + 1);
  for (Index event = 0; event < table_.size(); ++event) ++counts[table_.user(event)];
  for (const std::uint32_t count : counts) by_user_.emplace_back().reserve(count);
  last_of_items_.resize(store.items().size() + 1, -1);
  for (std::uint32_t event = 0; event < table_.size(); ++event) {
    by_user_[table_.user(event)].push_back(event);
    last_of_items_[table_.item(event)] = event;
  }
}

void IndexedLog::append(const std::uint32_t* added) {
  const auto order_of = [&](const std::uint32_t* own) {
    const std::string_view item = store_.items().id(own[EventTable::kItemWord]);
    return std::pair(EventTable::time_in(own), static_cast<std::uint32_t>(stable_hash(item, store_.spec().seed)));
  };
  by_user_.resize(store_.users().size() + 1);
  last_of_items_.resize(store_.items().size() + 1, -1);
  std::vector<std::uint32_t>& events = by_user_[added[EventTable::kUserWord]];
  const auto alike =
      std::ranges::equal_range(events, order_of(added), {}, [&](Index event) { return order_of(line(event)); });
  const auto is_repeated = [&](Index event) { return std::equal(added, added + table_.width, line(event)); };
  if (store_.spec().repeats == LogSpec::kDropRepeats && std::ranges::any_of(alike, is_repeated)) return;
  Index& last = last_of_items_[added[EventTable::kItemWord]];
  if (last < 0 || time(last) <= EventTable::time_in(added)) last = size();
  events.insert(alike.end(), static_cast<std::uint32_t>(size()));
  tail_.insert(tail_.end(), added, added + table_.width);
}

IndexedLog::Events IndexedLog::known_at(Events events, Time now) const {
  const auto is_known = [&](Index event) { return is_known_at(time(event), store_.spec().gap, now); };
  if (events.empty() || is_known(events.back())) return events;
  return {events.begin(), std::partition_point(events.begin(), events.end(), is_known)};
}

}  // namespace din
