#include "prepare/times.h"

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/log.h"
#include "formats/record.h"

namespace din {
namespace {

constexpr std::array<std::string_view, 4> kUnitNames{"seconds", "milliseconds", "microseconds", "nanoseconds"};
constexpr std::array<Time, 4> kUnits{1'000'000'000, 1'000'000, 1'000, 1};
constexpr Time kLatest = 9'200'000'000'000'000'000;

const std::vector<std::string>& date_layouts() {
  static const std::vector<std::string> kLayouts = [] {
    std::vector<std::string> layouts;
    for (const std::string date : {"%Y-%m-%d", "%Y/%m/%d"}) {
      layouts.push_back(date);
      for (const char* clock : {"T%H:%M:%E*S", " %H:%M:%E*S", "T%H:%M", " %H:%M"}) {
        for (const char* zone : {"", " %Ez", " UTC"}) layouts.push_back(date + clock + zone);
      }
    }
    return layouts;
  }();
  return kLayouts;
}

}  // namespace

TimeParser::TimeParser(std::string format) : format_(std::move(format)) {
  const auto* named = std::find(kUnitNames.begin(), kUnitNames.end(), format_);
  unit_is_named_ = named != kUnitNames.end();
  if (!unit_is_named_) return;
  unit_ = static_cast<int>(named - kUnitNames.begin());
  format_.clear();
}

std::optional<Time> TimeParser::parse(std::string_view text) {
  text = trimmed(text);
  const bool is_count = !text.empty() && text.find_first_not_of("0123456789.,", text[0] == '-' ? 1 : 0) == text.npos;
  const std::optional<Time> time = format_.empty() && is_count ? parse_count(text) : parse_date(std::string(text));
  if (time || !problem_.empty()) return time;
  problem_ = format_.empty() ? "which is no count since 1970, and no date from 1678 to 2261 that starts with its year"
                             : fmt::format("which is no time from 1678 to 2261 in the format {}", quote(format_));
  return std::nullopt;
}

std::optional<Time> TimeParser::parse_count(std::string_view text) {
  Time whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  const std::string_view fraction = text.substr(std::min<std::size_t>(end - text.data() + 1, text.size()));
  const bool may_group_thousands = end - text.data() <= 3 && fraction.size() == 3 && *end == ',';
  if (error != std::errc() || fraction.find_first_of(".,") != fraction.npos || may_group_thousands) return std::nullopt;
  const auto fits = [&](Time unit) { return whole < kLatest / unit && whole > -kLatest / unit; };
  const auto unit =
      unit_is_named_ ? unit_ : static_cast<int>(std::find_if(kUnits.begin(), kUnits.end() - 1, fits) - kUnits.begin());
  if (!fits(kUnits[unit])) return std::nullopt;
  if (unit_ >= 0 && unit != unit_) {
    problem_ =
        fmt::format("which has the size of {}, but earlier times have that of {}", kUnitNames[unit], kUnitNames[unit_]);
    return std::nullopt;
  }
  unit_ = unit;
  Time time = whole * kUnits[unit];
  Time place = text[0] == '-' ? -kUnits[unit] : kUnits[unit];
  for (const char digit : fraction) time += (digit - '0') * (place /= 10);
  return time;
}

std::optional<Time> TimeParser::parse_date(const std::string& text) {
  absl::Time time;
  const auto reads = [&](const std::string& layout) { return absl::ParseTime(layout, text, &time, nullptr); };
  const std::vector<std::string>& layouts = date_layouts();
  if (!reads(format_.empty() ? layouts[last_layout_] : format_)) {
    const auto found = std::find_if(layouts.begin(), layouts.end(), reads);
    if (!format_.empty() || found == layouts.end()) return std::nullopt;
    last_layout_ = found - layouts.begin();
  }
  const Time count = absl::ToUnixNanos(time);  // it saturates
  return count < kLatest && count > -kLatest ? std::optional(count) : std::nullopt;
}

std::string time_text(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixNanos(time), absl::UTCTimeZone());
}

std::optional<Time> time_of_flag(const std::string& flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  TimeParser parser;
  if (const std::optional<Time> time = parser.parse(text)) return time;
  throw InputError(fmt::format("{} is {}, {}.\n  Write it as 2024-03-01 or 2024-03-01T10:00:00Z.", flag, quote(text),
                               parser.problem()));
}

Time gap_of_flag(const std::string& text) {
  absl::Duration gap;
  if (text.empty() ||
      ((absl::ParseDuration(text, &gap) || absl::ParseDuration(text + "s", &gap)) && gap >= absl::ZeroDuration()))
    return absl::ToInt64Nanoseconds(gap);
  throw InputError(
      fmt::format("--gap is {}, which is no duration.\n  Write it as 500ms, 90s, 10m or 24h.", quote(text)));
}

}  // namespace din
