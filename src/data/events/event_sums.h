// The arithmetic of counters, for many rows at once and for one request alike.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "data/events/spec.h"
#include "data/rows/vocabulary.h"

namespace din {

/// Works on the decayed sums of some events, which are added in order of time. The sums are size() doubles that the
/// caller holds, and zeros stand for no events. For each half-life they have the count of the events, and then each
/// outcome's known ones and their total. The times of the first and the last event follow if they are needed.
class SumsLayout {
 public:
  SumsLayout(const CounterSpec& counter, Index outcomes)
      : counter_(&counter),
        stride_(static_cast<int>(1 + 2 * outcomes)),
        has_times_(counter.has_ages || !std::ranges::all_of(counter.half_lives, is_forever)) {}

  Index size() const { return times_place() + (has_times_ ? 2 : 0); }

  /// An outcome that is NaN is unknown.
  void add(double* sums, Time time, std::span<const float> outcomes) const {
    Times times = times_in(sums);
    for (Index life = 0; life < lives(); ++life) {
      double* own = sums + life * stride_;
      if (const double left = share_left(times, life, time); left != 1) {
        for (Index at = 0; at < stride_; ++at) own[at] *= left;
      }
      ++own[0];
      for (std::size_t outcome = 0; outcome < outcomes.size(); ++outcome) {
        if (std::isnan(outcomes[outcome])) continue;
        ++own[1 + 2 * outcome];
        own[2 + 2 * outcome] += outcomes[outcome];
      }
    }
    if (!has_times_) return;
    times = {std::min(times.first(), time) ^ kEndOfTime, time};
    std::memcpy(sums + times_place(), &times, sizeof times);
  }

  /// Changes the outcomes of an event of that time from `before` to those of `after` that are not NaN. That leaves
  /// the sums as if it had come with them. Its count may be in other sums, which are later merged with these.
  void update(double* sums, Time time, std::span<const float> before, std::span<const float> after) const;

  /// Adds the sums of other events, whose times may lie anywhere among these.
  void merge(double* sums, const double* other) const;

  /// Returns the mean of an outcome under the first half-life, or 0 without events.
  static float mean(const double* sums, std::size_t outcome) {
    return static_cast<float>(sums[2 + 2 * outcome] / std::max(sums[1 + 2 * outcome], 1.0));
  }

  /// Writes the counter's numbers for a row at `now`. `usual` has each outcome's mean over all events that the row
  /// knows. Without events the ages are NaN.
  void describe(const double* sums, const std::vector<EventOutcome>& outcomes, Time now, const float* usual,
                float* numbers) const;

 private:
  struct Times {
    Time first() const { return flipped_first ^ kEndOfTime; }
    bool is_empty() const { return flipped_first == 0; }

    Time flipped_first;  // It is flipped so that 0 stands for kEndOfTime.
    Time last;
  };

  static bool is_forever(double half_life) { return std::isinf(half_life); }
  Index lives() const { return std::ssize(counter_->half_lives); }
  Index times_place() const { return lives() * stride_; }

  Times times_in(const double* sums) const {
    Times times{};
    if (has_times_) std::memcpy(&times, sums + times_place(), sizeof times);
    return times;
  }

  /// The sums stand as at the last event. This returns the share of them that is left at `now`.
  double share_left(Times times, Index life, Time now) const {
    const double half_life = counter_->half_lives[life];
    return times.is_empty() || is_forever(half_life) ? 1 : std::exp2(-seconds_between(times.last, now) / half_life);
  }

  const CounterSpec* counter_;
  int stride_;
  bool has_times_;
};

/// Such sums with memory of their own. The counter must outlive them.
class EventSums {
 public:
  EventSums(const CounterSpec& counter, Index outcomes) : layout_(counter, outcomes), sums_(layout_.size()) {}

  void clear() { std::fill(sums_.begin(), sums_.end(), 0); }
  void add(Time time, std::span<const float> outcomes) { layout_.add(sums_.data(), time, outcomes); }
  void update(Time time, std::span<const float> before, std::span<const float> after) {
    layout_.update(sums_.data(), time, before, after);
  }
  void merge(const EventSums& other) { layout_.merge(sums_.data(), other.sums_.data()); }
  float mean(std::size_t outcome) const { return SumsLayout::mean(sums_.data(), outcome); }
  void describe(const std::vector<EventOutcome>& outcomes, Time now, const float* usual, float* numbers) const {
    layout_.describe(sums_.data(), outcomes, now, usual, numbers);
  }

 private:
  SumsLayout layout_;
  std::vector<double> sums_;
};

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
