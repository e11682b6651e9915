#pragma once

#include <algorithm>
#include <functional>

#include "data/events/times.h"
#include "data/rows/splits.h"

namespace din {

struct Period {
  std::optional<Time> since;
  std::optional<Time> valid_from;
  std::optional<Time> test_from;
  std::optional<Time> as_of;
  std::vector<TimeSpan> spoiled;  // An update reads the log as if it had no events in these.

  bool ignores(Time time) const {
    return (as_of && time >= *as_of) || std::ranges::any_of(spoiled, [&](TimeSpan span) { return span.holds(time); });
  }
};

/// Returns whether a time is late enough to be a date. Earlier ones are places in a sequence.
inline bool is_date(Time time) { return time >= 100'000'000 * kSecond; }

/// Says which split a row belongs to.
class Splitter {
 public:
  /// kAuto goes by time if most times are dates, since each user's last events would then be tested with a model that
  /// has seen their future. Otherwise it is kLast.
  enum Rule { kLast, kTime, kUser, kAuto };
  static constexpr std::array kRuleNames{"last", "time", "user", "auto"};

  /// Throws InputError if the times are out of order, or do not go with --split.
  static Rule rule_for(const std::string& split, bool is_by_time_unless_named, const Period& period);

  /// Calls its argument with each event's time, and with a hash that samples it.
  using ForTimes = std::function<void(const std::function<void(Time, std::uint64_t)>&)>;

  /// Cuts that are not given fall at 80% and 90% of the events. With `valid_from` alone there is no test split.
  Splitter(Rule rule, std::uint64_t seed, const Period& period, const ForTimes& for_times);

  bool is_in_period(Time time) const { return time >= since_; }
  bool is_by_time() const { return rule_ == kTime; }
  Split of_time(Time time) const { return time >= test_from_ ? kTest : time >= valid_from_ ? kValid : kTrain; }
  /// For the event that is number `index`, from 0, of the `count` that a user has rows for. Copies of an event must
  /// share a number, or else one could be learned and another tested.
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
