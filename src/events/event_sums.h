// The arithmetic of counters, for many rows at once and for one request alike.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "data/vocabulary.h"
#include "events/spec.h"

namespace din {

/// The decayed sums of some events, which are added in order of time.
class EventSums {
 public:
  EventSums(std::span<const double> half_lives, Index outcomes)
      : half_lives_(half_lives), stride_(1 + 2 * outcomes), sums_(half_lives.size() * stride_) {}

  void clear() {
    if (std::exchange(first_, kEndOfTime) != kEndOfTime) std::fill(sums_.begin(), sums_.end(), 0);
  }

  /// An outcome that is NaN is unknown.
  void add(Time time, std::span<const float> outcomes) {
    for (std::size_t life = 0; life < half_lives_.size(); ++life) {
      double* sums = &sums_[life * stride_];
      if (const double left = share_left(life, time); left != 1) {
        for (Index at = 0; at < stride_; ++at) sums[at] *= left;
      }
      ++sums[0];
      for (std::size_t outcome = 0; outcome < outcomes.size(); ++outcome) {
        if (std::isnan(outcomes[outcome])) continue;
        ++sums[1 + 2 * outcome];
        sums[2 + 2 * outcome] += outcomes[outcome];
      }
    }
    first_ = std::min(first_, time);
    last_ = time;
  }

  bool is_empty() const { return first_ == kEndOfTime; }
  Time first() const { return first_; }
  Time last() const { return last_; }
  /// The three sums below stand as at the last event. This returns the share of them that is left at `now`.
  double share_left(std::size_t life, Time now) const {
    return is_empty() || std::isinf(half_lives_[life]) ? 1
                                                       : std::exp2(-seconds_between(last_, now) / half_lives_[life]);
  }
  double count(std::size_t life) const { return sums_[life * stride_]; }
  double known(std::size_t life, std::size_t outcome) const { return sums_[life * stride_ + 1 + 2 * outcome]; }
  double total(std::size_t life, std::size_t outcome) const { return sums_[life * stride_ + 2 + 2 * outcome]; }

  /// Returns the mean of an outcome under the first half-life, or 0 without events.
  float mean(std::size_t outcome) const {
    return static_cast<float>(total(0, outcome) / std::max(known(0, outcome), 1.0));
  }

 private:
  std::span<const double> half_lives_;
  Index stride_;
  std::vector<double> sums_;  // For each half-life: the events, and then each outcome's known ones and their total.
  Time first_ = kEndOfTime;
  Time last_ = 0;
};

/// Writes a counter's numbers for a row at `now`. `usual` has each outcome's mean over all events that the row knows.
/// Without events it leaves the ages as they are.
void describe_sums(const CounterSpec& counter, const std::vector<EventOutcome>& outcomes, const EventSums& sums,
                   Time now, const float* usual, float* numbers);

/// A list counts by its first id.
struct FirstIds {
  /// Returns nothing for an empty list.
  static std::string_view of_list(std::string_view list);

  /// Catches up with a dictionary of lists.
  void extend(const Vocabulary& lists);

  Vocabulary ids;
  std::vector<std::uint32_t> codes{0};  // of those, by the list's code
};

}  // namespace din
