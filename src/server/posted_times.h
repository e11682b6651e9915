#pragma once

#include "data/events/store.h"

namespace din {

/// Holds the times of posted events to the way in which a log writes its own, and to the range in which they can lie.
class PostedTimes {
 public:
  /// Reads the first lines of the store's main log again, for their unit. Throws InputError.
  explicit PostedTimes(const EventStore& store);

  /// Returns a posted time as a date, if it is a count and the log has dates. Such a log has no unit to hold counts to,
  /// and counts of several units could not be read together.
  std::optional<std::string> as_date(std::string_view time) const;

  /// Parses posted events. Throws InputError, also if a time has another unit than the log's, or is far off.
  Segment parse(const OpenRecords& open, Time now);

 private:
  const LogSpec& spec_;
  TimeParser parser_;
  bool has_dates_ = false;
  Time earliest_ = -kEndOfTime;
  Time usual_end_ = -kEndOfTime;  // Nearly all of the log's events lie before it.
  Time usual_span_ = 0;
};

}  // namespace din
