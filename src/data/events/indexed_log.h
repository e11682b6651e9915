#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "data/events/store.h"

namespace din {

/// The ids of some requests that a store lacks. They get codes of their own, so a request never changes the store.
class UnknownIds {
 public:
  static bool is_one(std::uint32_t code) { return code >= kFirst; }

  /// Returns the id's code in `dictionary`, or else an unknown id's. The empty id has 0.
  std::uint32_t code_of(const Vocabulary& dictionary, std::string_view id) {
    const std::uint32_t known = dictionary.find(id);
    return known > 0 || id.empty() ? known : kFirst + ids_.add(id);
  }

  std::string_view id_of(const Vocabulary& dictionary, std::uint32_t code) const {
    if (is_one(code)) return ids_.id(code - kFirst);
    return code > 0 ? dictionary.id(code) : "";
  }

 private:
  static constexpr std::uint32_t kFirst = 1U << 31;

  Vocabulary ids_;
};

/// One log of a store, with lists of each user's and each item's events. An event is its number. The table's are in
/// order of time, and those that were appended follow in order of arrival.
class IndexedLog {
 public:
  using Events = std::span<const std::uint32_t>;

  /// The store must outlive this.
  IndexedLog(const EventStore& store, LogKind kind);

  const EventTable& table() const { return table_; }
  Index size() const { return stored_ + std::ssize(tail_) / table_.width; }

  /// The line lasts until the next append().
  const std::uint32_t* line(Index event) const {
    return event < stored_ ? table_.line(event) : &tail_[(event - stored_) * table_.width];
  }

  Time time(Index event) const { return EventTable::time_in(line(event)); }

  /// Returns the event itself, unless it is an update.
  Index impression_of(Index event) const {
    return event < stored_ ? table_.impression_of(event) : tail_impressions_[event - stored_];
  }

  /// Returns the last of `events` that is no update, or -1.
  Index last_impression(Events events) const;

  /// Returns those of `events`, which are in order of time, that are known at `now`.
  Events known_at(Events events, Time now) const;

  /// Returns a user's events that are known at `now`, oldest first.
  Events of_user(std::uint32_t user, Time now) const {
    return user < by_user_.size() ? known_at(by_user_[user], now) : Events();
  }

  /// Returns all of a user's events, oldest first.
  Events of_user(std::uint32_t user) const { return user < by_user_.size() ? by_user_[user] : Events(); }

  /// Returns whether a user has too many events for a request to walk through.
  bool is_busy(std::uint32_t user) const { return of_user(user).size() > kMostEventsToWalk; }

  /// Appends the distinct items of a user's events that are known at `now`, in ascending order. If there are
  /// `candidates`, it may leave out the items that are not among them.
  void append_seen_items(std::uint32_t user, Time now, const std::vector<std::uint32_t>* candidates,
                         std::vector<std::uint32_t>& items) const;

  /// Calls `visit(event)` for each event that is known at one of the two times and not at the other.
  template <class Visit>
  void for_events_between(Time one, Time other, const Visit& visit) const {
    const Time gap = store_.spec().gap;
    const auto known = [&](Time now) {
      return table_.count_before([&](Time time) { return is_known_at(time, gap, now); });
    };
    for (Index event = known(std::min(one, other)), end = known(std::max(one, other)); event < end; ++event) {
      if (removed_.empty() || !removed_.contains(event)) visit(event);
    }
    if (is_known_at(last_appended_, gap, std::min(one, other))) return;
    for (Index event = stored_, end = size(); event < end; ++event) {
      if (is_known_at(time(event), gap, one) != is_known_at(time(event), gap, other) && !removed_.contains(event))
        visit(event);
    }
  }

  /// Puts an event into a list of others where the store would have it.
  void insert_in_order(std::uint32_t event, std::vector<std::uint32_t>& events) const;

  /// Adds an event, and places it among its user's and its item's as the store would have. It leaves out a repeat that
  /// the store would drop, and one copy of each event that the table has. A copy may lack values.
  /// An update comes with the event of its `impression`.
  void append(const std::uint32_t* added, std::optional<Index> impression);

  /// Returns the event with that line, or of which it was a copy, or else nothing.
  std::optional<Index> find(const std::uint32_t* wanted, std::optional<Index> impression) const;

  /// Takes an event out of all lists. Its line stays. The user must keep an event of that item that is no later.
  void remove(Index event);

  /// Does the same for a user's first events, without that condition.
  void remove_past(std::uint32_t user, std::span<const std::uint32_t> events);

  /// Returns all of an item's events, oldest first.
  Events of_item(std::uint32_t item) const { return item < by_item_.size() ? by_item_[item] : Events(); }

 private:
  static constexpr std::size_t kMostEventsToWalk = 1024;

  struct SeenItem {
    std::uint32_t item;
    Time first_time;
  };

  /// Returns what the store sorts its lines by.
  std::tuple<Time, std::uint32_t, std::uint32_t> order_of(const std::uint32_t* line) const;
  /// Returns the events with the time, the user and the item of that line.
  Events events_like(const std::uint32_t* line) const;
  void list_items_of(std::uint32_t busy_user);

  const EventStore& store_;
  const EventTable& table_;
  Index stored_;
  std::vector<std::uint32_t> tail_;
  std::vector<Index> tail_impressions_;
  std::set<Index> removed_;
  std::vector<std::vector<std::uint32_t>> by_user_;
  std::vector<std::vector<std::uint32_t>> by_item_;
  Time last_appended_ = -kEndOfTime;
  std::map<std::uint32_t, std::vector<SeenItem>> seen_by_busy_;  // by user, in the order of the items' codes
  std::vector<bool> has_copy_;  // by event of the table: whether append() has got it again
};

}  // namespace din
