#pragma once

#include <functional>

#include "data/splits.h"
#include "events/times.h"

namespace din {

struct Period {
  std::optional<Time> since;
  std::optional<Time> valid_from;
  std::optional<Time> test_from;
  std::optional<Time> as_of;
};

/// Says which split a row belongs to.
class Splitter {
 public:
  enum Rule { kLast, kTime, kUser };

  /// Throws InputError if the times are out of order, or do not go with --split.
  static Rule rule_for(const std::string& split, bool is_by_time_unless_named, const Period& period);

  /// Calls its argument with each event's time, and with a hash that samples it.
  using ForTimes = std::function<void(const std::function<void(Time, std::uint64_t)>&)>;

  /// Cuts that are not given fall at 80% and 90% of the events. With `valid_from` alone there is no test split.
  Splitter(Rule rule, std::uint64_t seed, const Period& period, const ForTimes& for_times);

  bool is_in_period(Time time) const { return time >= since_; }
  bool is_by_time() const { return rule_ == kTime; }
  Split of_time(Time time) const { return time >= test_from_ ? kTest : time >= valid_from_ ? kValid : kTrain; }
  /// For the event that is number `index`, from 0, of the `count` that a user has rows for.
  Split of(std::string_view user, Time time, Index index, Index count) const;
  std::string describe() const;

 private:
  Rule rule_;
  std::uint64_t seed_;
  Time since_;
  Time valid_from_ = kEndOfTime;
  Time test_from_ = kEndOfTime;
};

}  // namespace din
