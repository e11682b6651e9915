#include "data/events/indexed_log.h"

#include <algorithm>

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
      by_item_(events_by_word(table_, EventTable::kItemWord, store.items().size())) {
  for (std::uint32_t user = 0; user < by_user_.size(); ++user) {
    if (is_busy(user)) list_items_of(user);
  }
}

void IndexedLog::list_items_of(std::uint32_t busy_user) {
  std::vector<SeenItem> seen;
  for (const Index event : by_user_[busy_user]) seen.push_back({line(event)[EventTable::kItemWord], time(event)});
  std::ranges::stable_sort(seen, {}, &SeenItem::item);
  seen_by_busy_[busy_user].assign(seen.begin(), std::ranges::unique(seen, {}, &SeenItem::item).begin());
}

void IndexedLog::append_seen_items(std::uint32_t user, Time now, const std::vector<std::uint32_t>* candidates,
                                   std::vector<std::uint32_t>& items) const {
  const Index first = std::ssize(items);
  const auto append_if_known = [&](const SeenItem& seen) {
    if (is_known_at(seen.first_time, store_.spec().gap, now)) items.push_back(seen.item);
  };
  if (!is_busy(user)) {
    for (const Index event : of_user(user, now)) items.push_back(line(event)[EventTable::kItemWord]);
  } else if (candidates == nullptr) {
    std::ranges::for_each(seen_by_busy_.at(user), append_if_known);
    return;
  } else {
    const std::vector<SeenItem>& seen = seen_by_busy_.at(user);
    for (const std::uint32_t item : *candidates)
      std::ranges::for_each(std::ranges::equal_range(seen, item, {}, &SeenItem::item), append_if_known);
  }
  std::sort(items.begin() + first, items.end());
  items.erase(std::unique(items.begin() + first, items.end()), items.end());
}

std::tuple<Time, std::uint32_t, std::uint32_t> IndexedLog::order_of(const std::uint32_t* line) const {
  const auto hash_of = [&](const Vocabulary& ids, std::uint32_t code) {
    return code > 0 ? static_cast<std::uint32_t>(stable_hash(ids.id(code), store_.spec().seed)) : 0;
  };
  return {EventTable::time_in(line), hash_of(store_.users(), line[EventTable::kUserWord]),
          hash_of(store_.items(), line[EventTable::kItemWord])};
}

void IndexedLog::insert_in_order(std::uint32_t event, std::vector<std::uint32_t>& events) const {
  const auto place_of = [&](Index own) { return std::pair(order_of(line(own)), own); };
  events.insert(std::ranges::upper_bound(events, place_of(event), {}, place_of), event);
}

void IndexedLog::append(const std::uint32_t* added) {
  const std::uint32_t user = added[EventTable::kUserWord];
  const std::uint32_t item = added[EventTable::kItemWord];
  const auto order_of_event = [&](Index event) { return order_of(line(event)); };
  by_user_.resize(store_.users().size() + 1);
  by_item_.resize(store_.items().size() + 1);
  std::vector<std::uint32_t>& events = by_user_[user];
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
  tail_.insert(tail_.end(), added, added + table_.width);
  insert_in_order(number, by_item_[item]);
  last_appended_ = std::max(last_appended_, time(number));
  if (!is_busy(user)) return;
  if (!seen_by_busy_.contains(user)) list_items_of(user);
  std::vector<SeenItem>& seen = seen_by_busy_[user];
  auto own = std::ranges::lower_bound(seen, item, {}, &SeenItem::item);
  if (own == seen.end() || own->item != item) own = seen.insert(own, {item, kEndOfTime});
  own->first_time = std::min(own->first_time, time(number));
}

IndexedLog::Events IndexedLog::known_at(Events events, Time now) const {
  const auto is_known = [&](Index event) { return is_known_at(time(event), store_.spec().gap, now); };
  if (events.empty() || is_known(events.back())) return events;
  return {events.begin(), std::partition_point(events.begin(), events.end(), is_known)};
}

}  // namespace din
