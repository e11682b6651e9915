#pragma once

#include <vector>

#include "data/events/times.h"
#include "data/rows/vocabulary.h"

namespace din {

/// The events that a log's filter has left out, such as the items that a user skipped. No model reads them, but their
/// users have seen those items. Their ids are kept apart, so that they add nothing to a catalogue or to its users.
class FilteredEvents {
 public:
  /// Both ids must be given.
  void add(std::string_view user, std::string_view item, Time time) {
    const std::uint32_t code = users_.add(user);
    by_user_.resize(users_.size() + 1);
    by_user_[code].push_back({time, items_.add(item)});
  }

  void add_all(const FilteredEvents& other) {
    for (Index user = 1; user <= other.users_.size(); ++user) {
      for (const Event& event : other.by_user_[user])
        add(other.users_.id(user), other.items_.id(event.item), event.time);
    }
  }

  /// Calls `visit(item, time)` for each of the user's events.
  template <class Visit>
  void for_events_of(std::string_view user, const Visit& visit) const {
    const std::uint32_t code = users_.find(user);
    if (code == 0) return;
    for (const Event& event : by_user_[code]) visit(items_.id(event.item), event.time);
  }

 private:
  struct Event {
    Time time;
    std::uint32_t item;
  };

  Vocabulary users_;
  Vocabulary items_;
  std::vector<std::vector<Event>> by_user_;
};

}  // namespace din
