#include "data/events/times.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>

#include "core/log.h"
#include "data/formats/record.h"
#include "data/formats/spellings.h"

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

constexpr std::string_view kSpreadsheet = "spreadsheet";

/// Returns the letters of a format's directives. Throws InputError if they do not fix one time.
std::string checked_directives(const std::string& format) {
  std::string letters;
  for (std::size_t at = 0; (at = format.find('%', at)) != format.npos; ++at) {
    at += format.compare(at, 2, "%-") == 0 ? 2 : 1;
    letters += at < format.size() ? format[at] : ' ';
  }
  const auto has_any = [&](const char* wanted) { return letters.find_first_of(wanted) != letters.npos; };
  const auto require = [&](bool holds, std::string_view cause, std::string_view way_out) {
    if (!holds) throw InputError(fmt::format("--time-format {} {}.\n  {}", quote(format), cause, way_out));
  };
  require(!has_any("GgVUW"), "has weeks, and din reads no weeks", "Write the times with their dates.");
  require(letters.find_first_not_of("aAbBcdDefFhHIjmMprRsSTuwxXyYzZ%") == letters.npos,
          "has a directive that din does not read", "Use those of Python's strptime, as in '%d/%m/%Y %H:%M:%S.%f%z'.");
  require(has_any("I") == has_any("p"), "has only one of %I and %p",
          "Use both for a 12-hour clock, and %H alone for a 24-hour one.");
  return letters;
}

/// Reads a time with the C library's strptime. That lacks %f, so a fraction of a second is taken out first.
std::optional<absl::Time> parse_in_format(std::string text, std::string format, bool has_day_of_year = false) {
  std::tm fields{.tm_mday = 1, .tm_year = 70};
  absl::Duration fraction;
  if (const std::size_t at = format.find("%f"); at != format.npos) {
    const char* digits = strptime(text.c_str(), format.substr(0, at).c_str(), &fields);
    const std::string written = digits != nullptr ? std::string(digits, std::strspn(digits, "0123456789")) : "";
    if (written.empty() || !absl::ParseDuration("0." + written + "s", &fraction)) return std::nullopt;
    text.erase(digits - text.c_str(), written.size());
    format.erase(at, 2);
  }
  const char* rest = strptime(text.c_str(), format.c_str(), &fields);
  if (rest != text.c_str() + text.size()) return std::nullopt;
  const absl::CivilYear year(1900 + fields.tm_year);
  const absl::CivilDay day = has_day_of_year ? absl::CivilDay(year) + fields.tm_yday
                                             : absl::CivilDay(year.year(), fields.tm_mon + 1, fields.tm_mday);
  // strptime accepts 30 February, which would roll over into March.
  if (has_day_of_year ? day.year() != year.year() : day.day() != fields.tm_mday) return std::nullopt;
  return absl::FromCivil(day, absl::UTCTimeZone()) + absl::Hours(fields.tm_hour) + absl::Minutes(fields.tm_min) +
         absl::Seconds(fields.tm_sec - fields.tm_gmtoff) + fraction;
}

/// Returns whether the digits are a time in that format, of a year from 1900 to 2099.
bool fits_compact_format(std::string_view digits, const std::string& format) {
  const bool has_century = format.starts_with("%Y");
  if (digits.size() != format.size() + (has_century ? 2 : 0)) return false;
  if (has_century && !digits.starts_with("19") && !digits.starts_with("20")) return false;
  return parse_in_format(std::string(digits), format).has_value();
}

}  // namespace

void require_year(const std::string& format) {
  const std::string letters = checked_directives(format);
  if (letters.empty() || letters.find_first_of("YycxDFs") != letters.npos) return;
  throw InputError(fmt::format(
      "--time-format {} has no year, so January would come before December.\n  Put it before the times, as with "
      "--derive \"time='2024 ' || time\", and start the format with %Y.",
      quote(format)));
}

TimeParser::TimeParser(std::string format)
    : format_(std::move(format)), compact_formats_{"%Y%m%d",       "%Y%m%d%H", "%Y%m%d%H%M",
                                                   "%Y%m%d%H%M%S", "%y%m%d%H", "%y%m%d"} {
  const std::string directives = checked_directives(format_);
  has_day_of_year_ = directives.find('j') != directives.npos;
  formats_ = {format_};
  if (directives.find('Z') != directives.npos && directives.find('z') == directives.npos) {
    // strptime passes over any zone's name, so those of UTC are asked for as text.
    formats_.clear();
    for (const char* zone : {"UTC", "GMT", "Z", "utc", "gmt"})
      formats_.push_back(absl::StrReplaceAll(format_, {{"%Z", zone}}));
  }
  const auto* named = std::find(kUnitNames.begin(), kUnitNames.end(), format_);
  unit_is_named_ = named != kUnitNames.end();
  if (!unit_is_named_) return;
  unit_ = static_cast<int>(named - kUnitNames.begin());
  format_.clear();
}

std::optional<Time> TimeParser::parse(std::string_view text) {
  text = trimmed(text);
  const bool is_whole =
      std::all_of(text.begin(), text.end(), [](char letter) { return letter >= '0' && letter <= '9'; });
  // Java prints a double as 1.709302141E9, and leaves out only zeros. A spreadsheet's 1.7093E+09 has lost digits.
  std::string expanded;
  if (const std::optional<PlainDecimal> number =
          !is_whole && text.find_first_of("eE") != text.npos ? plain_decimal(text) : std::nullopt) {
    if (number->implied_zeros == 0 || number->written_digits > 6 || text.find('+') == text.npos)
      text = expanded = number->whole + (number->fraction.empty() ? "" : "." + number->fraction);
  }
  const bool is_count =
      !text.empty() && (is_whole || text.find_first_not_of("0123456789.,", text[0] == '-' ? 1 : 0) == text.npos);
  std::optional<Time> time;
  if (format_ == kSpreadsheet && is_count) {
    time = parse_days(text);
  } else if (format_.empty() && is_count) {
    if (!unit_is_named_) note_look(text);
    time = parse_count(text);
  } else {
    time = parse_date(std::string(text));
  }
  if (time || !problem_.empty()) return time;
  problem_ = format_.empty() ? "which is no count since 1970, and no date from 1678 to 2261 that starts with its year"
                             : fmt::format("which is no time from 1678 to 2261 in the format {}", quote(format_));
  if (formats_.size() > 1) problem_ += ", where %Z reads only UTC and GMT, since other names of zones are ambiguous";
  return std::nullopt;
}

void TimeParser::note_look(std::string_view number) {
  if (!all_look_like_days_ && compact_formats_.empty()) return;  // They can only be counts.
  if (first_number_.empty()) first_number_ = number;
  const std::string_view whole = number.substr(0, number.find_first_of(".,"));
  const bool has_fraction = number.find_first_not_of(".,0", whole.size()) != number.npos;
  has_fractions_ |= has_fraction;
  all_look_like_days_ &= whole.size() == 5 && whole >= "32874" && whole < "54789";  // the years 1990 to 2049
  std::erase_if(compact_formats_,
                [&](const std::string& format) { return has_fraction || !fits_compact_format(whole, format); });
}

void TimeParser::add(const TimeParser& later) {
  if (first_number_.empty()) first_number_ = later.first_number_;
  if (unit_ < 0) unit_ = later.unit_;
  has_fractions_ |= later.has_fractions_;
  all_look_like_days_ &= later.all_look_like_days_;
  last_layout_ = later.last_layout_;
  std::erase_if(compact_formats_,
                [&](const std::string& format) { return std::ranges::count(later.compact_formats_, format) == 0; });
}

std::string TimeParser::compact_format() const {
  return first_number_.empty() || compact_formats_.empty() ? "" : compact_formats_[0];
}

void TimeParser::require_unambiguous(const std::string& file, const std::string& column) const {
  const bool may_be_days = !first_number_.empty() && all_look_like_days_;
  if (compact_format().empty() && !may_be_days) return;
  const std::string complaint = fmt::format(
      "{}: {} has numbers such as {}, which may be {} or counts since 1970.\n  Say which with --time-format: {}, or a "
      "unit such as seconds.",
      file, column, first_number_, may_be_days ? "a spreadsheet's days" : "dates",
      may_be_days ? std::string(kSpreadsheet) : "'" + compact_format() + "'");
  if (!may_be_days || has_fractions_) throw InputError(complaint);
  log_warning("{} They are read as seconds.", complaint);
}

std::optional<Time> TimeParser::parse_days(std::string_view text) const {
  constexpr double kDaysBefore1970 = 25'569;
  std::string digits(text);
  std::replace(digits.begin(), digits.end(), ',', '.');
  double days = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), days).ptr != digits.data() + digits.size() ||
      days < 0 || days > 130'000)
    return std::nullopt;
  return std::llround((days - kDaysBefore1970) * 86'400'000) * 1'000'000;  // A spreadsheet keeps milliseconds.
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
  if (!format_.empty() && format_ != kSpreadsheet) {
    std::optional<absl::Time> found;
    for (auto format = formats_.begin(); !found && format != formats_.end(); ++format)
      found = parse_in_format(text, *format, has_day_of_year_);
    if (!found) return std::nullopt;
    time = *found;
  } else if (!reads(layouts[last_layout_])) {
    const auto found = std::find_if(layouts.begin(), layouts.end(), reads);
    if (found == layouts.end()) return std::nullopt;
    last_layout_ = found - layouts.begin();
  }
  const Time count = absl::ToUnixNanos(time);  // it saturates
  return count < kLatest && count > -kLatest ? std::optional(count) : std::nullopt;
}

std::string time_text(Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixNanos(time), absl::UTCTimeZone());
}

std::optional<Time> time_of_flag(const std::string& flag, const std::string& text, const std::string& log_format) {
  if (text.empty()) return std::nullopt;
  TimeParser parser(log_format == kSpreadsheet ? log_format : "");
  const std::optional<Time> time = parser.parse(text);
  const bool log_has_counts = std::find(kUnitNames.begin(), kUnitNames.end(), log_format) != kUnitNames.end();
  if (time && parser.compact_format().starts_with("%Y") && !log_has_counts) {
    throw InputError(
        fmt::format("{} is {}, which may be a date or a count since 1970.\n  Write a date as 2024-03-01 or "
                    "2024-03-01T10:00:00Z, or name the log's unit with --time-format.",
                    flag, quote(text)));
  }
  if (time) return time;
  throw InputError(fmt::format("{} is {}, {}.\n  Write it as 2024-03-01 or 2024-03-01T10:00:00Z.", flag, quote(text),
                               parser.problem()));
}

std::optional<Time> parse_duration(const std::string& text) {
  const bool is_in_days = text.ends_with('d') && text.find_first_not_of("0123456789.") == text.size() - 1;
  const std::string spelt = is_in_days ? text.substr(0, text.size() - 1) + "h" : text;
  absl::Duration duration;
  if (!absl::ParseDuration(spelt, &duration) && !absl::ParseDuration(spelt + "s", &duration)) return std::nullopt;
  if (duration < absl::ZeroDuration()) return std::nullopt;
  return absl::ToInt64Nanoseconds(duration * (is_in_days ? 24 : 1));
}

Time gap_of_flag(const std::string& text) {
  if (const std::optional<Time> gap = parse_duration(text.empty() ? "0" : text)) return *gap;
  throw InputError(
      fmt::format("--gap is {}, which is no duration.\n  Write it as 500ms, 90s, 10m or 24h.", quote(text)));
}

}  // namespace din
