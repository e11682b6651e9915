#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace din {

/// Nanoseconds since 1970 began, in UTC: the years 1678 to 2261.
using Time = std::int64_t;

/// Stands for the time of a request that has none, and of a cut that is not made.
inline constexpr Time kEndOfTime = std::numeric_limits<Time>::max();
inline constexpr Time kSecond = 1'000'000'000;
inline constexpr Time kDay = 86'400 * kSecond;

/// The times from one on, up to and without another.
struct TimeSpan {
  Time from;
  Time until;

  bool holds(Time time) const { return time >= from && time < until; }
  bool overlaps(const TimeSpan& other) const { return from < other.until && other.from < until; }
};

/// Returns the seconds between two times, which may lie further apart than a Time can hold.
inline double seconds_between(Time earlier, Time later) {
  return static_cast<double>(static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier)) / kSecond;
}

/// Returns whether what happened at `time` is known at `now`, if events take `gap` to arrive.
inline bool is_known_at(Time time, Time gap, Time now) { return static_cast<__int128_t>(time) + gap < now; }

/// Returns whether an outcome of what was shown at `time` may still come after `end`, if it can take `window`.
inline bool is_window_open(Time time, Time window, Time end) {
  return window > 0 && static_cast<__int128_t>(time) + window > end;
}

/// Reads the times of one column. A number's unit follows from its size: seconds as far as they reach, to 9.2e9, then
/// milliseconds, and so on. Text starts with the year, and is in UTC unless it names an offset.
class TimeParser {
 public:
  /// `format` is empty, a unit's name, "spreadsheet" for days since 1899-12-30, or a format of Python's strptime.
  /// Throws InputError if that does not fix one time.
  explicit TimeParser(std::string format = "");

  /// If there is none, problem() goes on from "the time is X, ".
  std::optional<Time> parse(std::string_view text);
  const std::string& problem() const { return problem_; }

  /// Throws InputError if all of the numbers so far could as well be dates, such as 20240301, or a spreadsheet's days.
  void require_unambiguous(const std::string& file, const std::string& column) const;
  /// Returns the format that reads all of those numbers as dates, or nothing.
  std::string compact_format() const;

  /// For a copy that has gone on with later times: whether it has found no other unit, and taking in what it has seen.
  bool agrees_with(const TimeParser& later) const { return unit_ < 0 || later.unit_ < 0 || unit_ == later.unit_; }
  void add(const TimeParser& later);

 private:
  void note_look(std::string_view number);
  std::optional<Time> parse_days(std::string_view text) const;
  std::optional<Time> parse_count(std::string_view text);
  std::optional<Time> parse_date(const std::string& text);

  std::string format_;
  std::vector<std::string> formats_;          // the same, or one for each name of UTC if it has %Z
  std::vector<std::string> compact_formats_;  // those that all numbers so far fit
  std::string first_number_;
  bool all_look_like_days_ = true;
  bool has_fractions_ = false;
  bool has_day_of_year_ = false;
  int unit_ = -1;  // as named, or as the first number showed
  bool unit_is_named_ = false;
  std::size_t last_layout_ = 0;
  std::string problem_;
};

/// Throws InputError for a format of dates without a year. Only stored models may have one, and their year is 1970.
void require_year(const std::string& format);

/// As 2024-03-01T10:00:00Z, with any fraction.
std::string time_text(Time time);

/// Reads a duration such as 500ms, 90s, 10m, 2h or 7d. One without a unit is in seconds.
std::optional<Time> parse_duration(const std::string& text);

/// The values of flags. Both throw InputError. An empty gap is none, and one without a unit is in seconds.
std::optional<Time> time_of_flag(const std::string& flag, const std::string& text, const std::string& log_format = "");
Time gap_of_flag(const std::string& text);

}  // namespace din
