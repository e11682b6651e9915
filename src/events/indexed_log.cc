#include "events/indexed_log.h"

#include <algorithm>

namespace din {

IndexedLog::IndexedLog(const EventStore& store, LogKind kind) : store_(store), table_(store.log(kind)) {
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

IndexedLog::Events IndexedLog::known_at(Events events, Time now) const {
  const auto is_known = [&](Index event) { return is_known_at(time(event), store_.spec().gap, now); };
  if (events.empty() || is_known(events.back())) return events;
  return {events.begin(), std::partition_point(events.begin(), events.end(), is_known)};
}

}  // namespace din
