#include "server/posted_times.h"

#include <algorithm>

#include "core/log.h"

namespace din {
namespace {

/// A day covers local times that are written without their zone.
constexpr Time kMostAhead = 86'400 * kSecond;
constexpr Time kMostBehind = 3'653 * kMostAhead;

bool is_written_as_count(std::string_view time) {
  time = trimmed(time);
  return !time.empty() && time.find_first_not_of("0123456789.,eE+", time[0] == '-' ? 1 : 0) == time.npos;
}

Time saturated(__int128_t time) { return static_cast<Time>(std::clamp<__int128_t>(time, -kEndOfTime, kEndOfTime)); }

/// Returns one of a log's first times, of the usual length, so that an odd one does not decide.
std::string usual_time_of(const LogFile& log) {
  constexpr std::size_t kSamples = 101;
  constexpr int kMostBlocks = 64;
  const std::unique_ptr<RecordSource> source = open_records(log.path, log.read, {{log.keys[EventLines::kTime]}});
  std::vector<std::string> times;
  const auto take = [&](Record& record) {
    const std::string_view time = record.text(0, record.cells[0]);
    if (times.size() < kSamples && !trimmed(time).empty() && !record.is_null_text(time)) times.emplace_back(time);
  };
  for (int block = 0; block < kMostBlocks && times.empty(); ++block) for_records(*source, take, 1);
  std::ranges::stable_sort(times, {}, &std::string::size);
  return times.empty() ? "" : times[times.size() / 2];
}

}  // namespace

PostedTimes::PostedTimes(const EventStore& store) : spec_(store.spec()), parser_(spec_.time_format) {
  if (spec_.time_format.empty() && !spec_.logs[kMainLog].is_unordered()) {
    const std::string usual = usual_time_of(spec_.logs[kMainLog]);
    has_dates_ = !is_written_as_count(usual);
    if (!has_dates_) parser_.parse(usual);
  }
  const EventTable& events = store.log(kMainLog);
  if (events.size() == 0) return;
  const Index outliers = events.size() / 100;
  const Time usual_start = events.time(outliers);
  usual_end_ = events.time(events.size() - 1 - outliers);
  usual_span_ = saturated(__int128_t{usual_end_} - usual_start);
  earliest_ = saturated(__int128_t{usual_start} - std::max(usual_span_, kMostBehind));
}

std::optional<std::string> PostedTimes::as_date(std::string_view time) const {
  if (!has_dates_ || !is_written_as_count(time)) return std::nullopt;
  const std::optional<Time> parsed = TimeParser().parse(time);
  return parsed ? std::optional(time_text(*parsed)) : std::nullopt;
}

Segment PostedTimes::parse(const OpenRecords& open, Time now) {
  const LogFile& log = spec_.logs[kMainLog];
  TimeParser parser = parser_;
  Segment events = parse_more_events(spec_, open, parser);
  // A log that lies in the future does not go by the calendar, so it may grow by its own length.
  const Time latest = saturated((usual_end_ > now ? __int128_t{usual_end_} + usual_span_ : now) + kMostAhead);
  const Join join(spec_);
  const auto width = static_cast<std::size_t>(EventTable(join.columns()).width);
  for (const auto& [lines, is_of_journal] : events.chunks) {
    for (std::size_t at = 0; at < lines.size(); at += width) {
      const auto check = [&](const std::string& column, Time time, Time earliest) {
        if (time >= earliest && time <= latest) return;
        throw InputError(fmt::format(
            "an event's {} is {}, which is {}.\n  Check the clock that it came from, and write it in the log's unit.",
            quote(column), time_text(time),
            time > latest ? "more than a day in the future" : "more than ten years before the log's events"));
      };
      check(log.keys[EventLines::kTime], EventTable::time_in(&lines[at]), earliest_);
      for (const Join::Outcome& outcome : join.outcomes()) {
        if (const auto column = spec_.join.known_at.find(outcome.name); column != spec_.join.known_at.end())
          check(column->second, outcome.known_at(&lines[at]), -kEndOfTime);
      }
    }
  }
  parser_ = std::move(parser);
  return events;
}

}  // namespace din
