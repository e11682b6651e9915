// The rows of an update: those that are new to a model, and a sample of the older ones.
#pragma once

#include "data/events/store.h"

namespace din {

/// Says which of a log's older events an update learns again. The chance of each falls with the number of events after
/// it, in a way that does not depend on the interval between the updates. All rows of a request share their fate.
class ReplaySampler {
 public:
  /// `log` has `older` events to choose from, beside `fresh` new ones. The store must outlive this.
  ReplaySampler(const EventStore& store, const EventTable& log, Index older, Index fresh);

  /// `later` of the older events follow this one.
  bool takes(Index event, Index later) const;

 private:
  double weight_of(Index later) const { return 1 / (static_cast<double>(later) + recent_); }

  const EventStore& store_;
  const EventTable& log_;
  std::optional<WordReader> request_;
  std::uint64_t seed_;
  double recent_;     // So many events before the newest, the chance has halved.
  double scale_ = 0;  // turns a weight into a chance
};

/// What an update's checks need to know of its new rows, by row.
struct NewRows {
  /// Whether each row's user, or its item, is of some kind.
  struct Familiarity {
    std::string name;  // such as "known users"
    std::string column;
    std::vector<bool> holds;
  };

  std::vector<Time> times;
  std::vector<std::uint64_t> users;  // a hash of each
  std::vector<std::uint64_t> items;  // likewise
  std::vector<Familiarity> familiarity;
  std::vector<Time> windows;  // by task: how long after a row its label is settled
  Time end = 0;               // just after the newest event
};

/// Describes `count` of those lines, from `first` on.
NewRows describe_new_rows(const EventStore& store, const EventTable& lines, Index first, Index count);

/// Returns the time just after the main log's newest event. A few events that a wrong clock has dated later than now
/// do not count, since the true events up to their time would never be taken for new.
Time end_of_events(const EventStore& store);

/// Returns for each table the ids that are still in use at `end`, or nothing if the log is too short to tell. An id is
/// dead once it has been silent for twice as long as 999 in 1,000 of the silences after which an id came back.
std::vector<std::optional<Vocabulary>> live_ids(const EventStore& store, const Schema& schema, std::size_t tables,
                                                Time end, ThreadPool& pool);

}  // namespace din
