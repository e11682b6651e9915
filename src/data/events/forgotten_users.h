#pragma once

#include <algorithm>
#include <map>

#include "core/random.h"
#include "data/events/times.h"

namespace din {

/// The users whose past is to be ignored. Only hashes of their ids are kept, here and in a journal.
class ForgottenUsers {
 public:
  /// Which of a user's events are forgotten.
  struct Past {
    Time last_event = -kEndOfTime;  // The server knew none after this, so a later line of its journal is a new one.
    Time request = -kEndOfTime;     // A log's own files may hold more than the server knew, but nothing after this.

    bool holds(Time time, bool is_of_journal) const {
      return time <= last_event || (!is_of_journal && time <= request);
    }
  };

  /// Returns 128 bits of an id's hash, as hexadecimal digits.
  static std::string hash_of(std::string_view id);

  bool empty() const { return by_hash_.empty(); }

  void add(const std::string& hash, Past past) {
    Past& own = by_hash_[hash];
    own = {std::max(own.last_event, past.last_event), std::max(own.request, past.request)};
  }

  /// Returns null for a user who has never been forgotten.
  const Past* find(std::string_view id) const {
    const auto found = empty() ? by_hash_.end() : by_hash_.find(hash_of(id));
    return found != by_hash_.end() ? &found->second : nullptr;
  }

 private:
  std::map<std::string, Past> by_hash_;
};

}  // namespace din
