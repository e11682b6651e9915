#include "data/events/event_sums.h"
#include "data/formats/record.h"

namespace din {
namespace {

/// Returns how far an outcome lies above what is `usual` in the whole log: for a share as a log odds ratio, and for a
/// number as a difference. It is 0 without events, and few events move it little.
double lift_of(const EventOutcome& outcome, double known, double total, double usual) {
  constexpr double kPrior = 2;  // so many usual events or, for a share, hits and misses
  if (known == 0) return 0;
  if (!outcome.is_share()) return (total - known * usual) / (known + kPrior);
  const double hits = (total + kPrior) / (known * usual + kPrior);
  const double misses = (known - total + kPrior) / (known * (1 - usual) + kPrior);
  return std::log(hits / misses);
}

}  // namespace

void SumsLayout::update(double* sums, Time time, std::span<const float> before, std::span<const float> after) const {
  const Times ours = times_in(sums);
  const Times theirs{time ^ kEndOfTime, time};
  const Time last = ours.is_empty() ? time : std::max(ours.last, time);
  for (Index life = 0; life < lives(); ++life) {
    double* own = sums + life * stride_;
    if (const double left = share_left(ours, life, last); left != 1) {
      for (Index at = 0; at < stride_; ++at) own[at] *= left;
    }
    const double share = share_left(theirs, life, last);
    for (std::size_t outcome = 0; outcome < after.size(); ++outcome) {
      if (std::isnan(after[outcome])) continue;
      const bool was_known = !std::isnan(before[outcome]);
      own[1 + 2 * outcome] += was_known ? 0 : share;
      own[2 + 2 * outcome] += share * (after[outcome] - (was_known ? before[outcome] : 0));
    }
  }
  if (!has_times_) return;
  const Times both{std::min(ours.first(), time) ^ kEndOfTime, last};
  std::memcpy(sums + times_place(), &both, sizeof both);
}

void SumsLayout::merge(double* sums, const double* other) const {
  const Times ours = times_in(sums);
  const Times theirs = times_in(other);
  if (has_times_ && theirs.is_empty()) return;
  const Time last = ours.is_empty() ? theirs.last : std::max(ours.last, theirs.last);
  for (Index life = 0; life < lives(); ++life) {
    const double our_share = share_left(ours, life, last);
    const double their_share = share_left(theirs, life, last);
    for (Index at = life * stride_; at < (life + 1) * stride_; ++at)
      sums[at] = sums[at] * our_share + other[at] * their_share;
  }
  if (!has_times_) return;
  const Times both{std::min(ours.first(), theirs.first()) ^ kEndOfTime, last};
  std::memcpy(sums + times_place(), &both, sizeof both);
}

void SumsLayout::describe(const double* sums, const std::vector<EventOutcome>& outcomes, Time now, const float* usual,
                          float* numbers) const {
  const Times times = times_in(sums);
  for (Index life = 0; life < lives(); ++life, sums += stride_) {
    const double left = share_left(times, life, now);
    *numbers++ = static_cast<float>(std::log1p(left * sums[0]));
    for (std::size_t outcome = 0; outcome < outcomes.size(); ++outcome)
      *numbers++ = static_cast<float>(
          lift_of(outcomes[outcome], left * sums[1 + 2 * outcome], left * sums[2 + 2 * outcome], usual[outcome]));
  }
  if (!counter_->has_ages) return;
  numbers[0] = times.is_empty() ? NAN : static_cast<float>(std::log1p(seconds_between(times.first(), now)));
  numbers[1] = times.is_empty() ? NAN : static_cast<float>(std::log1p(seconds_between(times.last, now)));
}

std::string_view FirstIds::of_list(std::string_view list) {
  const std::size_t end = list.find(kEventSeparator);
  return end != std::string_view::npos ? list.substr(0, end) : "";
}

void FirstIds::extend(const Vocabulary& lists) {
  for (Index list = std::ssize(codes); list <= lists.size(); ++list)
    codes.push_back(ids.code_of(of_list(lists.id(list))));
}

}  // namespace din
