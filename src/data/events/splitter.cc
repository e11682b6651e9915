#include "data/events/splitter.h"

#include <algorithm>

#include "core/log.h"
#include "core/random.h"

namespace din {

Splitter::Rule Splitter::rule_for(const std::string& split, bool is_by_time_unless_named, const Period& period) {
  std::vector<Time> times;
  for (const std::optional<Time>& time : {period.since, period.valid_from, period.test_from, period.as_of}) {
    if (time) times.push_back(*time);
  }
  if (!std::is_sorted(times.begin(), times.end()))
    throw InputError("--since, --valid-from, --test-from and --as-of must follow each other in that order.");
  const bool has_cuts = period.valid_from || period.test_from;
  if (split.empty()) return has_cuts || is_by_time_unless_named ? kTime : kLast;
  if (split == "auto") return has_cuts ? kTime : kAuto;
  if (split == "time") return kTime;
  if (has_cuts)
    throw InputError(fmt::format(
        "--valid-from and --test-from split by time, but the split is {}.\n  Add --split time, or leave them out.",
        quote(split)));
  return split == "last" ? kLast : kUser;
}

Splitter::Splitter(Rule rule, std::uint64_t seed, const Period& period, const ForTimes& for_times)
    : rule_(rule),
      seed_(seed),
      since_(period.since.value_or(-kEndOfTime)),
      valid_from_(period.valid_from.value_or(kEndOfTime)),
      test_from_(period.test_from.value_or(kEndOfTime)) {
  if (rule_ == kAuto) {
    Index lead_of_dates = 0;
    for_times([&](Time time, std::uint64_t) { lead_of_dates += is_date(time) ? 1 : -1; });
    rule_ = lead_of_dates > 0 ? kTime : kLast;
  }
  if (rule_ != kTime || period.valid_from) return;
  Index count = 0;
  const auto counts = [&](Time time) { return time >= since_ && time < test_from_; };
  for_times([&](Time time, std::uint64_t) { count += counts(time) ? 1 : 0; });
  std::vector<Time> sample;
  const std::uint64_t stride = count / 1'000'000 + 1;
  for_times([&](Time time, std::uint64_t mark) {
    if (counts(time) && mark % stride == 0) sample.push_back(time);
  });
  if (sample.empty()) return;
  std::sort(sample.begin(), sample.end());
  const auto after_tenths = [&](std::size_t tenths) { return sample[sample.size() * tenths / 10]; };
  valid_from_ = after_tenths(period.test_from ? 9 : 8);
  if (!period.test_from) test_from_ = after_tenths(9);
}

Split Splitter::of(std::string_view user, Time time, Index index, Index count) const {
  if (rule_ == kTime) return of_time(time);
  if (rule_ == kLast) return index == 0 || index < count - 2 ? kTrain : index == count - 1 ? kTest : kValid;
  const std::uint64_t tenth = stable_hash(user, ~seed_) % 10;
  return tenth == 9 ? kTest : tenth == 8 ? kValid : kTrain;
}

std::string Splitter::describe() const {
  if (rule_ != kTime)
    return rule_ == kLast ? "each user's last event is for test, and the one before for valid"
                          : "a tenth of the users are for valid, and a tenth for test";
  const auto from = [](Time time) { return time == kEndOfTime ? "never" : "at " + time_text(time); };
  return fmt::format("valid starts {}, and test {}", from(valid_from_), from(test_from_));
}

}  // namespace din
