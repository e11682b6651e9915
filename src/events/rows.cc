#include "events/rows.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"

namespace din {

namespace {

PagedArray<std::uint32_t> events_in_history(const EventStore& store, const HistorySource& source) {
  const EventTable& log = store.log(source.log);
  PagedArray<std::uint32_t> events = counted_up(log.size(), store.pages_for(log.size()));
  if (source.only) {
    const auto outcome = store.outcome_reader(*source.only, log);
    const auto lacks_it = [&](Index event) { return outcome(log.line(event)) != 1; };
    events.shorten(std::remove_if(events.begin(), events.end(), lacks_it) - events.begin());
  }
  return sorted_by_user(store, log, events);
}

LogRows::History make_history(const EventStore& store, const HistorySource& source, Index max_length,
                              const EventTable& rows) {
  const EventTable& log = store.log(source.log);
  const Path pages = store.pages_for(std::max(log.size(), rows.size()));
  const PagedArray<std::uint32_t> events = events_in_history(store, source);
  LogRows::History history{{},
                           {events.size() * source.fields.size(), pages},
                           {static_cast<std::size_t>(rows.size()), pages},
                           {static_cast<std::size_t>(rows.size()), pages}};
  for (const ValueSource& field : source.fields) history.fields.push_back(store.reader(field, log));

  PagedArray<Time> times(events.size(), pages);
  std::vector<std::uint32_t> starts(store.users().size() + 2);  // of each user's events
  std::uint32_t* word = history.words.data();
  for (std::size_t at = 0; at < events.size(); ++at) {
    for (const WordReader& field : history.fields) *word++ = field(log.line(events[at]));
    times[at] = log.time(events[at]);
    ++starts[log.user(events[at]) + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  for (Index row = 0; row < rows.size(); ++row) {
    const auto first = times.begin() + starts[rows.user(row)];
    const auto is_known = [&](Time time) { return is_known_at(time, store.spec().gap, rows.time(row)); };
    const auto end = std::partition_point(first, times.begin() + starts[rows.user(row) + 1], is_known);
    history.lengths[row] = static_cast<std::uint32_t>(std::min<Index>(end - first, max_length));
    history.firsts[row] = static_cast<std::uint32_t>(end - times.begin()) - history.lengths[row];
  }
  return history;
}

}  // namespace

LogRows::LogRows(const EventStore& store, const Schema& schema, EventTable lines, ThreadPool& pool)
    : table(std::move(lines)),
      by_time(counted_up(table.size(), store.pages_for(table.size()))),
      histories(schema.histories.size()) {
  const LogSpec& spec = store.spec();
  const auto is_earlier = [&](Index a, Index b) { return table.time(a) < table.time(b); };
  if (!std::is_sorted(by_time.begin(), by_time.end(), is_earlier))
    std::sort(by_time.begin(), by_time.end(), is_earlier);

  for (const ValueSource& source : spec.singles) readers.push_back(store.reader(source, table));
  counters = count_events(store, table, by_time, pool);
  counter_of_single.resize(readers.size());
  for (std::size_t counter = 0; counter < counters.size(); ++counter) {
    for (Index number = 0; number < counters[counter].width; ++number) {
      counter_of_single[spec.counters[counter].first_single + number] = counter;
      readers[spec.counters[counter].first_single + number].offset = number;
    }
  }
  pool.run(std::ssize(histories), [&](Index history, int) {
    histories[history] = make_history(store, spec.histories[history], schema.histories[history].max_length, table);
  });
}

void LogRows::write_singles(Index begin, Index end, std::span<std::uint32_t> singles) const {
  constexpr Index kAhead = 8;
  for (Index row = begin; row < end; ++row) {
    std::uint32_t* words = &singles[row * readers.size()];
    for (std::size_t at = 0; at < readers.size();) {
      if (readers[at].from != ValueSource::kCounter) {
        words[at] = single(row, at);
        ++at;
        continue;
      }
      const CounterValues& counter = counters[counter_of_single[at]];
      if (row + kAhead < end) __builtin_prefetch(counter.of_row(row + kAhead));
      std::memcpy(words + at, counter.of_row(row), counter.width * sizeof(float));
      at += counter.width;
    }
  }
}

std::string LogRows::text_of(const WordReader& column, Index row) const {
  const std::uint32_t code = column(table.line(row));
  const std::string_view text = code > 0 ? column.dictionary->id(code) : "";
  return column.from == ValueSource::kMoment ? fmt::format("{}@{}", text, table.time(row)) : std::string(text);
}

PagedArray<std::uint32_t> sorted_by_user(const EventStore& store, const EventTable& log,
                                         std::span<const std::uint32_t> events) {
  const Path pages = store.pages_for(log.size());
  const PagedArray<std::uint32_t> users(log.size(), pages);
  for (Index event = 0; event < log.size(); ++event) users[event] = log.user(event);
  return sorted_by_key(events, users, store.users().size() + 1, pages);
}

}  // namespace din
