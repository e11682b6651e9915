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
      table_(store.facts(kind)),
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
  const auto place_of = [&](Index own) {
    const bool is_update = impression_of(own) != own;
    return std::tuple(order_of(line(own)), is_update, is_update ? time(impression_of(own)) : 0, own);
  };
  events.insert(std::ranges::upper_bound(events, place_of(event), {}, place_of), event);
}

IndexedLog::Events IndexedLog::events_like(const std::uint32_t* line) const {
  return std::ranges::equal_range(of_user(line[EventTable::kUserWord]), order_of(line), {},
                                  [&](Index event) { return order_of(this->line(event)); });
}

std::optional<Index> IndexedLog::find(const std::uint32_t* wanted, std::optional<Index> impression) const {
  std::optional<Index> original;
  for (const Index event : events_like(wanted)) {
    if (impression_of(event) != impression.value_or(event)) continue;
    if (std::equal(wanted, wanted + table_.width, line(event))) return event;
    if (event < stored_ && !original && is_copy_of(line(event), wanted, table_)) original = event;
  }
  return original;
}

void IndexedLog::remove(Index event) {
  removed_.insert(event);
  for (std::vector<std::uint32_t>* events :
       {&by_user_[line(event)[EventTable::kUserWord]], &by_item_[line(event)[EventTable::kItemWord]]})
    events->erase(std::find(events->rbegin(), events->rend(), event).base() - 1);
}

void IndexedLog::remove_past(std::uint32_t user, std::span<const std::uint32_t> events) {
  if (events.empty()) return;
  std::set<std::uint32_t> items;
  for (const std::uint32_t event : events) {
    removed_.insert(event);
    items.insert(line(event)[EventTable::kItemWord]);
  }
  const std::set<std::uint32_t> leaving(events.begin(), events.end());
  for (const std::uint32_t item : items)
    std::erase_if(by_item_[item], [&](std::uint32_t event) { return leaving.contains(event); });
  by_user_[user].erase(by_user_[user].begin(), by_user_[user].begin() + std::ssize(events));
  seen_by_busy_.erase(user);
  if (is_busy(user)) list_items_of(user);
}

Index IndexedLog::last_impression(Events events) const {
  const auto last =
      std::find_if(events.rbegin(), events.rend(), [&](Index event) { return impression_of(event) == event; });
  return last != events.rend() ? Index{*last} : -1;
}

void IndexedLog::append(const std::uint32_t* added, std::optional<Index> impression) {
  const std::uint32_t user = added[EventTable::kUserWord];
  const std::uint32_t item = added[EventTable::kItemWord];
  by_user_.resize(store_.users().size() + 1);
  by_item_.resize(store_.items().size() + 1);
  const Events alike = events_like(added);
  const auto is_repeated = [&](Index event) { return std::equal(added, added + table_.width, line(event)); };
  if (store_.spec().drops_repeats && !impression && std::ranges::any_of(alike, is_repeated)) return;
  has_copy_.resize(stored_);
  for (const Index event : alike) {
    if (event >= stored_ || has_copy_[event] || impression_of(event) != impression.value_or(event) ||
        !is_copy_of(line(event), added, table_))
      continue;
    has_copy_[event] = true;
    return;
  }
  const auto number = static_cast<std::uint32_t>(size());
  tail_.insert(tail_.end(), added, added + table_.width);
  tail_impressions_.push_back(impression.value_or(number));
  insert_in_order(number, by_user_[user]);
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
