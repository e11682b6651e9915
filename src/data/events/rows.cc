#include "data/events/rows.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"
#include "data/events/buckets.h"

namespace din {

namespace {

struct EventsByUser {
  PagedArray<std::uint32_t> events;   // in memory
  std::vector<std::uint32_t> starts;  // of each user's, by code
};

/// A counting sort of the events for which `is_chosen(event)`.
template <class IsChosen>
EventsByUser group_by_user(const EventStore& store, const EventTable& log, const IsChosen& is_chosen,
                           ThreadPool& pool) {
  constexpr Index kAhead = 16;
  const Index count = log.size();
  const Index users = store.users().size() + 1;
  // Each piece has a counter for every user, so there are no more pieces than events a user.
  const Index pieces = std::clamp<Index>(count / users / 2, 1, pool.workers());
  const Index piece_size = std::max<Index>(ceil_div(count, pieces), 1);
  BucketPlan plan(pieces, users);
  pool.run_ranges(count, piece_size, [&](Index begin, Index end, int) {
    std::uint32_t* counts = plan.counts_of(begin / piece_size);
    for (Index event = begin; event < end; ++event) counts[log.user(event)] += is_chosen(event) ? 1 : 0;
  });
  plan.end_counting();
  const PagedArray<std::uint32_t> events(plan.starts().back(), {});
  pool.run_ranges(count, piece_size, [&](Index begin, Index end, int) {
    std::vector<std::uint32_t> next = plan.places_of(begin / piece_size);
    for (Index event = begin; event < end; ++event) {
      if (event + 2 * kAhead < end) {
        __builtin_prefetch(&next[log.user(event + 2 * kAhead)]);
        __builtin_prefetch(events.data() + next[log.user(event + kAhead)]);
      }
      if (is_chosen(event)) events[next[log.user(event)]++] = static_cast<std::uint32_t>(event);
    }
  });
  return {events, plan.starts()};
}

class HistoryMaker {
 public:
  HistoryMaker(const EventStore& store, const HistorySource& source)
      : store_(store), source_(source), log_(store.facts(source.log)) {
    if (source.only) outcome_ = store.outcome_reader(*source.only, log_);
  }

  LogRows::History make(RowsInTime rows, Index max_length, Index training_rows, ThreadPool& pool) const {
    const Path pages = store_.pages_for(std::max(log_.size(), rows.size()));
    const EventsByUser sorted = group_by_user(
        store_, log_, [&](Index event) { return is_chosen(event); }, pool);
    LogRows::History history{{},
                             {sorted.events.size() * source_.fields.size(), pages},
                             {rows.by_time.size(), pages},
                             {rows.by_time.size(), pages}};
    for (const ValueSource& field : source_.fields) history.fields.push_back(store_.reader(field, log_));
    // One thread finds the rows' ranges, and then helps the others with the words.
    const Index count = std::ssize(sorted.events);
    pool.run(1 + ceil_div(count, kLinesATask), [&](Index task, int) {
      if (task == 0) return write_ranges(rows, max_length, sorted.starts, history);
      write_words(sorted.events, (task - 1) * kLinesATask, std::min(count, task * kLinesATask), history);
    });
    if (!store_.spec().logs[source_.log].is_unordered()) history.user_starts = sorted.starts;
    if (training_rows > 0 && source_.log == kMainLog && store_.spec().logs[kMainLog].is_unordered())
      leave_one_out(rows.table, training_rows, max_length, sorted, history);
    return history;
  }

 private:
  static constexpr Index kAhead = 24;

  /// Gives each training row of a log without an order all other training events of its user. Those stand twice in a
  /// row, so that the events after any one and then those before it are a range.
  void leave_one_out(const EventTable& rows, Index training_rows, Index max_length, const EventsByUser& sorted,
                     LogRows::History& history) const {
    const Index users = std::ssize(sorted.starts) - 1;
    const auto count_up_to = [&](Index row) {
      const auto own = sorted.events.subspan(sorted.starts[rows.user(row)],
                                             sorted.starts[rows.user(row) + 1] - sorted.starts[rows.user(row)]);
      return std::ranges::upper_bound(own, rows.time(row), {}, [&](Index event) { return log_.time(event); }) -
             own.begin();
    };
    std::vector<Index> added(users + 1);  // by user: the training events of all users before
    for (Index row = 0; row < training_rows; ++row)
      added[rows.user(row) + 1] = std::max(added[rows.user(row) + 1], count_up_to(row));
    std::partial_sum(added.begin(), added.end(), added.begin());
    const Index width = std::ssize(history.fields);
    const PagedArray<std::uint32_t> words(history.words.size() + added.back() * width, store_.pages_for(log_.size()));
    std::uint32_t* word = words.data();
    for (Index user = 0; user < users; ++user) {
      for (const Index count : {added[user + 1] - added[user], Index{sorted.starts[user + 1] - sorted.starts[user]}})
        word = std::copy_n(history.words.data() + sorted.starts[user] * width, count * width, word);
    }
    history.words = words;
    for (Index row = 0; row < rows.size(); ++row) {
      const Index user = rows.user(row);
      const Index end = history.firsts[row] + history.lengths[row];
      const Index of_own_item = row < training_rows ? count_up_to(row) - (end - sorted.starts[user]) : 0;
      if (row < training_rows)
        history.lengths[row] =
            static_cast<std::uint32_t>(std::min(added[user + 1] - added[user] - of_own_item, max_length));
      history.firsts[row] = static_cast<std::uint32_t>(end + added[user + 1] - history.lengths[row]);
    }
  }

  bool is_chosen(Index event) const { return !outcome_ || outcome_(log_.line(event)) == 1; }

  void write_words(std::span<const std::uint32_t> events, Index begin, Index end,
                   const LogRows::History& history) const {
    std::uint32_t* word = history.words.data() + begin * history.fields.size();
    for (Index at = begin; at < end; ++at) {
      if (at + kAhead < end) {
        __builtin_prefetch(log_.line(events[at + kAhead]));
        __builtin_prefetch(log_.line(events[at + kAhead]) + log_.width - 1);
      }
      for (const WordReader& field : history.fields) *word++ = field(log_.line(events[at]));
    }
  }

  /// Walks through the events and the rows in order of time.
  void write_ranges(RowsInTime rows, Index max_length, const std::vector<std::uint32_t>& starts,
                    const LogRows::History& history) const {
    struct Known {
      std::uint32_t first;
      std::uint32_t count;
    };
    LargeVector<Known> of_users(starts.size());
    for (std::size_t user = 0; user < starts.size(); ++user) of_users[user] = {starts[user], 0};
    const Index events = log_.size();
    const Time gap = store_.spec().gap;
    Index event = 0;
    for (Index turn = 0; turn < rows.size(); ++turn) {
      if (turn + kAhead < rows.size()) __builtin_prefetch(&of_users[rows.table.user(rows.by_time[turn + kAhead])]);
      const Index row = rows.by_time[turn];
      for (const Time now = rows.table.time(row); event < events && is_known_at(log_.time(event), gap, now); ++event)
        of_users[log_.user(event)].count += is_chosen(event) ? 1 : 0;
      const auto [first, count] = of_users[rows.table.user(row)];
      history.lengths[row] = static_cast<std::uint32_t>(std::min<Index>(count, max_length));
      history.firsts[row] = first + count - history.lengths[row];
    }
  }

  const EventStore& store_;
  const HistorySource& source_;
  const EventTable& log_;
  std::function<float(const std::uint32_t*)> outcome_;
};

}  // namespace

LogRows::LogRows(const EventStore& store, const Schema& schema, EventTable lines, PagedArray<std::uint32_t> order,
                 ThreadPool& pool, Index training_rows)
    : table(std::move(lines)), by_time(std::move(order)) {
  const LogSpec& spec = store.spec();
  if (by_time.empty()) {
    by_time = counted_up(table.size(), store.pages_for(table.size()));
    const auto is_earlier = [&](Index a, Index b) { return table.time(a) < table.time(b); };
    if (!std::is_sorted(by_time.begin(), by_time.end(), is_earlier))
      std::sort(by_time.begin(), by_time.end(), is_earlier);
  }
  for (const ValueSource& source : spec.row_features) readers.push_back(store.reader(source, table));
  for (std::size_t at = 0; at < schema.histories.size(); ++at)
    histories.push_back(
        HistoryMaker(store, spec.histories[at]).make(in_time(), schema.histories[at].max_length, training_rows, pool));
}

std::string LogRows::text_of(const WordReader& column, Index row) const {
  const std::uint32_t code = column(table.line(row));
  const std::string_view text = code > 0 ? column.dictionary->id(code) : "";
  return column.from == ValueSource::kMoment ? fmt::format("{}@{}", text, table.time(row)) : std::string(text);
}

PagedArray<std::uint32_t> sorted_by_user(const EventStore& store, const EventTable& log, ThreadPool& pool) {
  return group_by_user(
             store, log, [](Index) { return true; }, pool)
      .events.moved_to(store.pages_for(log.size()));
}

double share_of_repeats(const EventStore& store, const Schema& schema, ThreadPool& pool) {
  const ClickReader is_click = store.click_reader(schema);
  const EventTable& log = store.log(kMainLog);
  const EventTable& earlier = store.log(kEarlierLog);
  const PagedArray<std::uint32_t> events = sorted_by_user(store, log, pool);
  const PagedArray<std::uint32_t> earlier_events = sorted_by_user(store, earlier, pool);
  // For each item, this has the latest user to have had it, and the time when they first did.
  std::vector<std::pair<std::uint32_t, Time>> firsts(store.items().size() + 1);
  const auto note = [&](const EventTable& table, Index event) {
    auto& [user, time] = firsts[table.item(event)];
    time = std::exchange(user, table.user(event)) == table.user(event) ? std::min(time, table.time(event))
                                                                       : table.time(event);
    return time;
  };
  double clicks = 0;
  double repeats = 0;
  std::uint32_t user = 0;
  for (const Index event : events) {
    if (std::exchange(user, log.user(event)) != log.user(event)) {
      for (const Index past :
           std::ranges::equal_range(earlier_events, user, {}, [&](Index own) { return earlier.user(own); }))
        note(earlier, past);
    }
    const Time first = note(log, event);
    if (!is_click(log.line(event))) continue;
    ++clicks;
    repeats += is_known_at(first, store.spec().gap, log.time(event)) ? 1 : 0;
  }
  return repeats / std::max(clicks, 1.0);
}

}  // namespace din
