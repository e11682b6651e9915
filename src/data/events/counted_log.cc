#include "data/events/counted_log.h"

namespace din {

KeyColumn::KeyColumn(const EventStore& store, const ValueSource& source, const EventTable& events,
                     const EventTable& rows)
    : of_events_(store.reader(source, events)), of_rows_(store.reader(source, rows)) {
  if (source.column.kind != StoredColumn::kList) return;
  const auto firsts = std::make_shared<FirstIds>();
  firsts->extend(*of_events_.dictionary);
  firsts_ = firsts;
}

CountedLog::CountedLog(const EventStore& store, LogKind kind, std::vector<EventOutcome> log_outcomes, RowsInTime rows,
                       ThreadPool& pool)
    : events(store.facts(kind)),
      outcomes(std::move(log_outcomes)),
      values(events.size() * outcomes.size(), store.pages_for(events.size())),
      known(rows.size(), store.pages_for(rows.size())) {
  std::vector<std::function<float(const std::uint32_t*)>> readers;
  for (const EventOutcome& outcome : outcomes) readers.push_back(store.outcome_reader(outcome, events));
  const Index count = events.size();
  pool.run_ranges(count, kLinesATask, [&](Index begin, Index end, int) {
    float* value = values.data() + begin * readers.size();
    for (Index event = begin; event < end; ++event) {
      for (const auto& read : readers) *value++ = read(events.line(event));
    }
  });
  const Time gap = store.spec().gap;
  pool.run_ranges(rows.size(), kLinesATask, [&](Index begin, Index end, int) {
    Index event = events.count_before([&](Time time) { return is_known_at(time, gap, rows.time(begin)); });
    for (Index turn = begin; turn < end; ++turn) {
      const Time now = rows.time(turn);
      while (event < count && is_known_at(events.time(event), gap, now)) ++event;
      known[turn] = static_cast<std::uint32_t>(event);
    }
  });
}

}  // namespace din
