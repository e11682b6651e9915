#include "events/counters.h"
#include "events/event_sums.h"

#include <algorithm>
#include <cmath>

namespace din {

namespace {

/// What all counters over one log share.
class CountedLog {
 public:
  CountedLog(const EventStore& store, LogKind kind, std::vector<EventOutcome> outcomes, const EventTable& rows,
             std::span<const std::uint32_t> by_time)
      : store_(store),
        events_(store.log(kind)),
        outcomes_(std::move(outcomes)),
        rows_(rows),
        by_time_(by_time),
        pages_(store.pages_for(rows.size())),
        values_(events_.size() * outcomes_.size(), pages_),
        usual_(rows.size() * outcomes_.size(), pages_) {
    const std::size_t width = outcomes_.size();
    for (std::size_t outcome = 0; outcome < width; ++outcome) {
      const auto read = store.outcome_reader(outcomes_[outcome], events_);
      for (Index event = 0; event < events_.size(); ++event)
        values_[event * width + outcome] = read(events_.line(event));
    }
    const std::array forever{HUGE_VAL};
    EventSums all(forever, std::ssize(outcomes_));
    Index event = 0;
    for (const Index row : by_time) {
      for (; event < events_.size() && is_known(event, row); ++event) all.add(events_.time(event), outcomes_of(event));
      for (std::size_t outcome = 0; outcome < width; ++outcome) usual_[row * width + outcome] = all.mean(outcome);
    }
  }

  /// Walks through the events and the rows side by side, both sorted by their keys and then by time. So it holds the
  /// sums of one key at a time, however many keys there are.
  CounterValues count(const CounterSpec& counter) const {
    const Keyed events = sort_by_keys(counter, events_, all_events_);
    const Keyed rows = sort_by_keys(counter, rows_, by_time_);
    EventSums sums(counter.half_lives, std::ssize(outcomes_));
    const Index width = counter_width(counter, std::ssize(outcomes_));
    CounterValues values{width, {rows.order.size() * width, pages_}, {rows.order.size(), {}}};
    std::size_t next = 0;
    for (std::size_t at = 0; at < rows.order.size(); ++at) {
      const Index row = rows.order[at];
      if (at + kAhead < rows.order.size()) {
        prefetch(rows_, rows, rows.order[at + kAhead], usual_);
        __builtin_prefetch(&values.places[rows.order[at + kAhead]]);
      }
      if (at > 0 && rows.compare(row, rows, rows.order[at - 1]) != 0) sums.clear();
      for (; next < events.order.size(); ++next) {
        const Index event = events.order[next];
        const int side = events.compare(event, rows, row);
        if (side > 0 || (side == 0 && !is_known(event, row))) break;
        if (next + kAhead < events.order.size()) prefetch(events_, events, events.order[next + kAhead], values_);
        if (side == 0) sums.add(events_.time(event), outcomes_of(event));
      }
      float* numbers = &values.numbers[at * width];
      std::fill_n(numbers, width, NAN);
      if (rows.has_all_keys(row))
        describe_sums(counter, outcomes_, sums, rows_.time(row), usual_.data() + row * outcomes_.size(), numbers);
      values.places[row] = static_cast<std::uint32_t>(at);
    }
    values.places = values.places.moved_to(pages_);
    return values;
  }

 private:
  struct Keyed {
    std::vector<PagedArray<std::uint32_t>> keys;  // For each key column, each line's code.
    PagedArray<std::uint32_t> order;

    int compare(Index line, const Keyed& others, Index other) const {
      for (std::size_t key = 0; key < keys.size(); ++key) {
        if (keys[key][line] != others.keys[key][other]) return keys[key][line] < others.keys[key][other] ? -1 : 1;
      }
      return 0;
    }
    bool has_all_keys(Index line) const {
      return std::all_of(keys.begin(), keys.end(), [&](const auto& codes) { return codes[line] != 0; });
    }
  };

  /// The lines of one key lie anywhere in memory, so each is asked for so many turns before it is needed.
  static constexpr std::size_t kAhead = 16;
  [[gnu::always_inline]] void prefetch(const EventTable& table, const Keyed& keyed, Index line,
                                       const PagedArray<float>& by_outcome) const {
    __builtin_prefetch(table.line(line));
    __builtin_prefetch(by_outcome.data() + line * outcomes_.size());
    for (const PagedArray<std::uint32_t>& codes : keyed.keys) __builtin_prefetch(&codes[line]);
  }

  Keyed sort_by_keys(const CounterSpec& counter, const EventTable& table,
                     std::span<const std::uint32_t> by_time) const {
    Keyed keyed{std::vector<PagedArray<std::uint32_t>>(counter.keys.size())};
    for (Index key = std::ssize(counter.keys) - 1; key >= 0; --key) {
      const WordReader word = store_.reader(counter.keys[key], table);
      const bool is_list = counter.keys[key].column.kind == StoredColumn::kList;
      FirstIds firsts;
      if (is_list) firsts.extend(*word.dictionary);
      const PagedArray<std::uint32_t>& codes = keyed.keys[key] = PagedArray<std::uint32_t>(table.size(), pages_);
      for (Index line = 0; line < table.size(); ++line)
        codes[line] = is_list ? firsts.codes[word(table.line(line))] : word(table.line(line));
      keyed.order = sorted_by_key(by_time, codes, word.dictionary->size() + 1, pages_);
      by_time = keyed.order;
    }
    return keyed;
  }

  bool is_known(Index event, Index row) const {
    return is_known_at(events_.time(event), store_.spec().gap, rows_.time(row));
  }
  std::span<const float> outcomes_of(Index event) const {
    return values_.subspan(event * outcomes_.size(), outcomes_.size());
  }

  const EventStore& store_;
  const EventTable& events_;
  std::vector<EventOutcome> outcomes_;
  const EventTable& rows_;
  std::span<const std::uint32_t> by_time_;
  Path pages_;
  PagedArray<std::uint32_t> all_events_ = counted_up(events_.size(), pages_);
  PagedArray<float> values_;  // [events, outcomes]
  PagedArray<float> usual_;   // [rows, outcomes]: the means over all events that the row knows
};

}  // namespace

std::vector<CounterValues> count_events(const EventStore& store, const EventTable& rows,
                                        std::span<const std::uint32_t> by_time, ThreadPool& pool) {
  const LogSpec& spec = store.spec();
  std::array<std::optional<CountedLog>, 2> logs;
  for (const CounterSpec& counter : spec.counters) {
    if (!logs[counter.log])
      logs[counter.log].emplace(store, counter.log, spec.logs[counter.log].outcomes, rows, by_time);
  }
  std::vector<CounterValues> values(spec.counters.size());
  pool.run(std::ssize(values),
           [&](Index index, int) { values[index] = logs[spec.counters[index].log]->count(spec.counters[index]); });
  return values;
}

CounterValues item_rates_so_far(const EventStore& store, const EventOutcome& outcome, const EventTable& rows,
                                std::span<const std::uint32_t> by_time) {
  return CountedLog(store, kMainLog, {outcome}, rows, by_time).count({kMainLog, {{ValueSource::kItemId}}, {HUGE_VAL}});
}

}  // namespace din
