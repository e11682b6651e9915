#pragma once

#include "data/splits.h"
#include "prepare/log.h"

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
  static Rule rule_for(const Recipe& recipe, const Period& period);

  /// Cuts that are not given fall at 80% and 90% of the events. With `valid_from` alone there is no test split.
  Splitter(const Recipe& recipe, const Period& period, const Log& log);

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
