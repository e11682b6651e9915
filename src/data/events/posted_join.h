#pragma once

#include <map>

#include "data/events/store.h"

namespace din {

/// Joins lines that come after a store was read, to its impressions and to each other, as the store would have.
/// Such a line has a user and an item, so only the lines of that pair are joined again.
class PostedJoin {
 public:
  using Line = std::vector<std::uint32_t>;

  struct Fact {
    Line impression;  // as it was at its own time
    Line update;      // If this is empty, the fact is the impression.

    auto operator<=>(const Fact&) const = default;
  };

  /// An impression comes before its updates in both.
  struct Change {
    std::vector<Fact> leaving;
    std::vector<Fact> joining;
    bool has_joined = false;  // The line belongs to an impression that was known.
  };

  /// The store must outlive this.
  explicit PostedJoin(const EventStore& store) : store_(store), join_(store.spec()) {}

  const std::vector<StoredColumn>& columns() const { return join_.columns(); }

  /// Both take a wide line as it was parsed, in the store's codes. Only one thread at a time may call them.
  Change change_by(Line line) const;
  Change add(Line line);

  /// No later line joins one of that user's up to that time.
  void forget(std::uint32_t user, Time last);

 private:
  /// Returns the lines that `line` may join.
  std::vector<Line> lines_beside(const Line& line) const;
  /// Joins them, and returns their sorted facts.
  std::vector<Fact> facts_of(std::vector<Line> lines) const;

  const EventStore& store_;
  Join join_;
  mutable std::vector<std::uint32_t> stored_;  // the store's impressions with a key, by user and item, once needed
  mutable bool has_stored_ = false;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Line>> posted_;  // by user and item
  std::map<std::uint32_t, Time> forgotten_until_;                                // by user
};

}  // namespace din
