#include "data/events/row_choice.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "core/log.h"
#include "core/random.h"
#include "data/events/replay.h"
#include "data/events/rows.h"

namespace din {

namespace {

constexpr std::uint8_t kNoSplit = 3;

/// Only a named task can do without a row's label.
EventTable impressions_for(const EventStore& store, const Schema& schema) {
  EventTable log = store.log(kMainLog);
  if (!are_named(schema.tasks)) log.words = log.words.part(0, store.count_settled(store.spec().labels) * log.width);
  if (store.spec().update) {
    const Index count = log.count_before([end = end_of_events(store)](Time time) { return time < end; });
    log.words = log.words.part(0, count * log.width);
  }
  return log;
}

class RowChooser {
 public:
  RowChooser(const EventStore& store, const Schema& schema)
      : store_(store),
        spec_(store.spec()),
        schema_(schema),
        log_(impressions_for(store, schema)),
        pages_(store.pages_for(log_.size())),
        splitter_(spec_.split, spec_.seed, spec_.period,
                  [&](const auto& visit) {
                    // Every task needs rows to validate on, so the shares are those of the rows that have all labels.
                    for (Index event = 0, count = store.count_settled(spec_.labels); event < count; ++event)
                      visit(log_.time(event), event);
                  }),
        training_clicks_(store.items().size() + 1),
        last_training_events_(training_clicks_.size()) {
    for (const ValueSource& label : spec_.labels)
      labels_.push_back({store.reader(label, log_), store.window_of(label)});
  }

  ChosenRows choose(ThreadPool& pool) {
    const bool needs_users = !splitter_.is_by_time() || spec_.negatives > 0;
    if (!needs_users && spec_.negative_rate >= 1 && !spec_.update) {
      if (spec_.has_shortlist()) count_training_clicks();
      return view_events();
    }
    splits_ = {static_cast<std::size_t>(log_.size()), {}};
    stands_alone_ = {splits_.size(), {}};
    is_new_ = {splits_.size(), {}};
    donors_ = {splits_.size() * spec_.negatives, {}};
    if (spec_.negatives > 0) note_first_times();
    if (needs_users) {
      go_through_users(pool);
    } else {
      for (Index event = 0; event < log_.size(); ++event) {
        const Time time = log_.time(event);
        splits_[event] = kNoSplit;
        if (splitter_.is_in_period(time)) assign(event, splitter_.of_time(time));
      }
    }
    if (spec_.update) sample_older_events();
    if (spec_.has_shortlist()) count_training_clicks();
    if (spec_.has_shortlist() && spec_.negatives > 0) leave_out_first_clicks();
    if (spec_.negative_rate < 1) thin_out();
    return write_rows();
  }

  bool is_by_time() const { return splitter_.is_by_time(); }

 private:
  struct Label {
    WordReader word;
    Time window;
  };

  /// Returns whether an update's model has not met that label of the event, since it was shown or settled too late.
  bool is_new_label(Index event, const Label& label) const {
    return !spec_.update->adds_settled_rows || log_.time(event) >= *spec_.period.valid_from ||
           (is_window_open(log_.time(event), label.window, *spec_.period.valid_from - 1) &&
            !std::isnan(number_in(label.word(log_.line(event)))));
  }

  void assign(Index event, Split split) {
    splits_[event] = static_cast<std::uint8_t>(spec_.update ? kTrain : split);
    if (!spec_.update) return;
    is_new_[event] = split != kTrain ||
                     (spec_.update->adds_settled_rows &&
                      std::ranges::any_of(labels_, [&](const Label& label) { return is_new_label(event, label); }));
  }

  void sample_older_events() {
    const Index fresh = std::ranges::count(is_new_, true);
    const Index all = std::ranges::count(splits_, kTrain);
    for (Index event = 0; event < log_.size(); ++event) rows_of_whole_log_ += rows_of(event);
    const ReplaySampler sampler(store_, log_, all - fresh, fresh);
    Index later = all - fresh;
    for (Index event = 0; event < log_.size(); ++event) {
      if (splits_[event] == kTrain && !is_new_[event] && !sampler.takes(event, --later)) splits_[event] = kNoSplit;
    }
  }

  /// Each task takes the users whose first events lie in its range.
  void go_through_users(ThreadPool& pool) {
    const PagedArray<std::uint32_t> events = sorted_by_user(store_, log_, pool);
    const auto end_of_user = [&](Index at) {
      const std::uint32_t user = log_.user(events[at]);
      while (at < std::ssize(events) && log_.user(events[at]) == user) ++at;
      return at;
    };
    pool.run_ranges(std::ssize(events), kLinesATask / 8, [&](Index begin, Index end, int) {
      const auto continues = [&](Index at) { return log_.user(events[at]) == log_.user(events[at - 1]); };
      while (begin > 0 && begin < end && continues(begin)) ++begin;
      while (begin < end) {
        const std::span<const std::uint32_t> own = events.subspan(begin, end_of_user(begin) - begin);
        split_user(own);
        if (spec_.negatives > 0 && spec_.draws_unclicked_items) {
          draw_unclicked_items(own);
        } else if (spec_.negatives > 0) {
          draw_negatives(own);
        }
        begin += std::ssize(own);
      }
    });
  }

  void note_first_times() {
    const EventTable& events = store_.log(spec_.draws_unclicked_items ? spec_.histories[0].log : kMainLog);
    first_times_.assign(store_.users().size() + 1, kEndOfTime);
    for (Index event = events.size() - 1; event >= 0; --event) first_times_[events.user(event)] = events.time(event);
  }

  bool has_past(Index event) const { return is_known_at(first_times_[log_.user(event)], spec_.gap, log_.time(event)); }

  void split_user(std::span<const std::uint32_t> events) {
    const auto in_period =
        std::ranges::find_if(events, [&](Index event) { return splitter_.is_in_period(log_.time(event)); });
    auto first = in_period;
    while (spec_.negatives > 0 && spec_.draws_unclicked_items && first != events.end() && !has_past(*first)) ++first;
    without_past_ += first - in_period;
    const std::string_view user = store_.users().id(log_.user(events[0]));
    const auto is_copy = [&](auto event) {
      return event > first && log_.time(*event) == log_.time(event[-1]) && log_.item(*event) == log_.item(event[-1]);
    };
    Index count = 0;
    for (auto event = first; event != events.end(); ++event) count += is_copy(event) ? 0 : 1;
    for (auto event = events.begin(); event != first; ++event) splits_[*event] = kNoSplit;
    Index index = -1;
    for (auto event = first; event != events.end(); ++event) {
      index += is_copy(event) ? 0 : 1;
      assign(*event, splitter_.of(user, log_.time(*event), index, count));
    }
  }

  /// A negative takes the item of a random event that was known by then, so items are drawn by their popularity so far.
  /// It is none that the user has clicked up to that time or, where users come back to items, at that time. A click
  /// without such items gets no row, unless a shortlist is to rank the catalogue for it.
  void draw_negatives(std::span<const std::uint32_t> events) {
    constexpr int kMostTries = 100;
    absl::flat_hash_set<std::uint32_t> clicked;
    auto next = events.begin();
    for (const Index event : events) {
      const Time now = log_.time(event);
      if (spec_.has_repeat_clicks && next != events.end() && log_.time(*next) == now) clicked.clear();
      for (; next != events.end() && log_.time(*next) <= now; ++next) clicked.insert(log_.item(*next));
      if (spec_.has_shortlist() && splits_[event] == kTrain) {
        std::fill_n(&donors_[event * spec_.negatives], spec_.negatives, event);
        continue;
      }
      const Index known = events_known_at(now, event);
      Random random = Random(spec_.seed, "negatives").stream(event);
      Index drawn = 0;
      for (int tries = 0; known > 0 && drawn < spec_.negatives && tries < kMostTries; ++tries) {
        const Index donor = random.below(known);
        if (clicked.contains(log_.item(donor))) continue;
        donors_[event * spec_.negatives + drawn++] = static_cast<std::uint32_t>(donor);
        tries = 0;
      }
      stands_alone_[event] = drawn < spec_.negatives;
      if (!stands_alone_[event] || spec_.has_shortlist()) continue;
      is_new_[event] = false;
      if (std::exchange(splits_[event], kNoSplit) != kNoSplit) ++without_negatives_;
    }
  }

  void draw_unclicked_items(std::span<const std::uint32_t> events) {
    constexpr int kMostTries = 100;
    absl::flat_hash_set<std::uint32_t> clicked;
    for (const Index event : events) clicked.insert(log_.item(event));
    const auto is_unclicked = [&](Index event) { return !clicked.contains(log_.item(event)); };
    std::optional<std::vector<Index>> of_others;  // They are listed only if chance seldom finds one.
    for (const Index event : events) {
      if (splits_[event] == kNoSplit) continue;
      const Index end = !is_by_time()
                            ? log_.size()
                            : log_.count_before([&](Time time) { return splitter_.of_time(time) <= splits_[event]; });
      Random random = Random(spec_.seed, "negatives").stream(event);
      for (std::uint32_t& donor : donors_.subspan(event * spec_.negatives, spec_.negatives)) {
        donor = event;
        for (int tries = 0; tries < kMostTries && !is_unclicked(donor); ++tries) donor = random.below(end);
        if (is_unclicked(donor)) continue;
        if (!of_others) {
          of_others.emplace();
          for (Index other = 0; other < log_.size(); ++other) {
            if (is_unclicked(other)) of_others->push_back(other);
          }
        }
        const Index count = std::ranges::lower_bound(*of_others, end) - of_others->begin();
        if (count == 0) {
          splits_[event] = kNoSplit;
          ++without_negatives_;
          break;
        }
        donor = (*of_others)[random.below(count)];
      }
    }
  }

  /// Returns how many of the first `limit` events are known at that time. Most are, so it searches from their end.
  Index events_known_at(Time now, Index limit) const {
    const auto is_known = [&](Time time) { return is_known_at(time, spec_.gap, now); };
    Index known = limit;
    for (Index step = 1; known > 0 && !is_known(log_.time(known - 1)); step *= 2) {
      limit = known - 1;
      known = std::max<Index>(known - step, 0);
    }
    return log_.count_before(is_known, known, limit);
  }

  void thin_out() {
    const WordReader click = store_.reader(spec_.labels[schema_.click_task], log_);
    const Random random(spec_.seed, "thinning");
    for (Index event = 0; event < log_.size(); ++event) {
      if (splits_[event] == kTrain && number_in(click(log_.line(event))) == 0 &&
          random.stream(event).uniform() >= spec_.negative_rate)
        splits_[event] = kNoSplit;
    }
  }

  void count_training_clicks() {
    const ClickReader is_click = store_.click_reader(schema_);
    for (Index event = 0; event < log_.size(); ++event) {
      const Time time = log_.time(event);
      if (splits_.empty() ? !splitter_.is_in_period(time) || splitter_.of_time(time) != kTrain
                          : splits_[event] != kTrain)
        continue;
      last_training_events_[log_.item(event)] = event;
      training_clicks_[log_.item(event)] += is_click(log_.line(event)) ? 1 : 0;
    }
  }

  /// A shortlist learns nothing of a user from a click without a past.
  void leave_out_first_clicks() {
    for (Index event = 0; event < log_.size() && store_.log(kEarlierLog).size() == 0; ++event) {
      if (splits_[event] != kTrain || has_past(event)) continue;
      splits_[event] = kNoSplit;
      ++without_past_;
    }
  }

  Index rows_of(Index event) const {
    if (splits_[event] == kNoSplit) return 0;
    const bool lacks_negatives =
        splits_[event] == kTrain ? spec_.training_negatives == LogSpec::kNoNegatives : stands_alone_[event];
    return lacks_negatives ? 1 : 1 + spec_.negatives;
  }

  /// Of an update. Its shortlist is judged by ranks alone, which need no negatives.
  Index validation_rows_of(Index event) const {
    return !is_new_[event] ? 0 : spec_.has_shortlist() ? 1 : 1 + spec_.negatives;
  }

  /// If each event of the period is one row and the splits follow each other, the rows are the log's own lines.
  ChosenRows view_events() const {
    ChosenRows rows{log_, {}, {}, splitter_.describe(), training_clicks_, last_training_events_};
    const Index first = log_.count_before([&](Time time) { return !splitter_.is_in_period(time); });
    for (const Split split : kSplits) {
      const Index end = log_.count_before([&](Time time) { return splitter_.of_time(time) <= split; });
      rows.starts[split + 1] = std::max<Index>(end - first, 0);
    }
    const Index count = rows.starts.back();
    rows.lines.words = log_.words.part(first * log_.width, count * log_.width);
    rows.is_drawn = {static_cast<std::size_t>(count), {}};
    return rows;
  }

  ChosenRows write_rows() const {
    ChosenRows rows{EventTable(log_.columns), {}, {}, splitter_.describe(), training_clicks_, last_training_events_};
    if (without_past_ > 0)
      rows.split += fmt::format("; {} clicks get no row, since their user has no history yet", without_past_.load());
    if (without_negatives_ > 0)
      rows.split += fmt::format(
          "; {} clicks get no row, since their user has clicked every item so far, and no negative can be drawn",
          without_negatives_.load());
    for (Index event = 0; event < log_.size(); ++event) {
      if (splits_[event] != kNoSplit) rows.starts[splits_[event] + 1] += rows_of(event);
      rows.starts[kValid + 1] += validation_rows_of(event);
    }
    std::partial_sum(rows.starts.begin(), rows.starts.end(), rows.starts.begin());
    const Index count = rows.starts.back();
    if (count >= std::numeric_limits<std::uint32_t>::max())
      throw InputError(fmt::format(
          "the log gives {} rows, and the limit is 2^32.\n  Set data.since, or lower data.negatives.", count));
    rows.lines.absent = log_.absent;
    rows.lines.words = {static_cast<std::size_t>(count * log_.width), store_.pages_for(count)};
    rows.is_drawn = {static_cast<std::size_t>(count), store_.pages_for(count)};
    rows.by_time = {static_cast<std::size_t>(count), store_.pages_for(count)};
    Index turn = 0;
    const std::vector<Index> of_item = store_.words_of_item(schema_);
    std::array<Index, 4> next = rows.starts;
    const auto write = [&](Index event, std::size_t split, Index copies) {
      for (Index copy = 0; copy < copies; ++copy) {
        const Index row = next[split]++;
        rows.by_time[turn++] = static_cast<std::uint32_t>(row);
        std::copy_n(log_.line(event), log_.width, rows.lines.line(row));
        if (copy == 0) continue;
        rows.is_drawn[row] = 1;
        for (const Index word : of_item)
          rows.lines.line(row)[word] = log_.line(donors_[event * spec_.negatives + copy - 1])[word];
      }
    };
    for (Index event = 0; event < log_.size(); ++event) {
      write(event, splits_[event], rows_of(event));
      if (!spec_.update) continue;
      write(event, kValid, validation_rows_of(event));
      const auto twin = static_cast<std::int32_t>(is_new_[event] ? next[kValid] - 1 - rows.starts[kValid] : -1);
      rows.validation_twins.resize(next[kTrain], twin);
      for (const Label& label : labels_) {
        if (is_new_[event] && !is_new_label(event, label))
          rows.lines.line(next[kValid] - 1)[label.word.offset] = std::bit_cast<std::uint32_t>(NAN);
      }
    }
    rows.rows_of_whole_log = rows_of_whole_log_;
    return rows;
  }

  const EventStore& store_;
  const LogSpec& spec_;
  const Schema& schema_;
  EventTable log_;
  Path pages_;
  Splitter splitter_;
  PagedArray<std::uint8_t> splits_;   // by event
  PagedArray<std::uint32_t> donors_;  // [events, negatives]
  PagedArray<bool> stands_alone_;     // by event: whether no negatives were found for it
  PagedArray<bool> is_new_;           // by event, for an update
  std::vector<Label> labels_;
  Index rows_of_whole_log_ = 0;
  std::vector<Index> training_clicks_;
  std::vector<Index> last_training_events_;
  std::atomic<Index> without_negatives_ = 0;
  std::atomic<Index> without_past_ = 0;
  std::vector<Time> first_times_;  // by user
};

}  // namespace

ChosenRows choose_rows(const EventStore& store, const Schema& schema, ThreadPool& pool) {
  RowChooser chooser(store, schema);
  ChosenRows rows = chooser.choose(pool);
  rows.is_split_by_time = chooser.is_by_time();
  if (rows.starts[kValid] == 0 && !store.spec().update) refuse_split(store, rows, "no row is left to train on");
  return rows;
}

void require_validation_rows(const EventStore& store, const ChosenRows& rows) {
  if (rows.starts[kTest] == rows.starts[kValid]) refuse_split(store, rows, "no row is left to validate on");
}

void refuse_split(const EventStore& store, const ChosenRows& rows, std::string_view cause) {
  throw InputError(
      fmt::format("{}: {}.\n{}  The split: {}.\n  Check the columns' roles and the times, or give a longer log.",
                  store.spec().logs[kMainLog].path.string(), cause, store.describe_dropped(), rows.split));
}

}  // namespace din
