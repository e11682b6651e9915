#include "data/events/counter_index.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "data/events/counters.h"
#include "data/events/event_sums.h"

namespace din {

class CounterIndex::Counter {
 public:
  using Key = std::array<std::uint32_t, 4>;

  /// The events of the user whose rows are asked for, or none if that user is busy.
  struct UserEvents {
    IndexedLog::Events events;
    std::vector<float> outcomes;              // [events, outcomes]
    Matrix<const std::uint32_t> more_events;  // of the request itself, whoever the user is
    std::vector<float> more_outcomes;
  };

  Counter(const CounterIndex& index, const EventStore& store, const CounterSpec& spec)
      : index_(index), log_(index.log_), spec_(spec) {
    for (const ValueSource& key : spec.keys) {
      Column& column =
          columns_.emplace_back(Column{store.reader(key, log_.table()), store.reader(key, store.log(kMainLog))});
      if (key.column.kind == StoredColumn::kList) column.firsts.emplace();
      is_by_user_ |= key.from == ValueSource::kUserId;
    }
    catch_up();
  }

  void catch_up() {
    for (Column& column : columns_) {
      if (column.firsts) column.firsts->extend(*column.of_events.dictionary);
    }
    FirstChanges first_changes;
    for (; counted_ < log_.size(); ++counted_) {
      if (!is_tallied(counted_)) continue;
      const std::uint32_t user = log_.line(counted_)[EventTable::kUserWord];
      if (is_by_user_ && tallied_users_.insert(user).second) {
        std::vector<std::uint32_t> earlier;
        std::ranges::copy_if(log_.of_user(user), std::back_inserter(earlier),
                             [&](Index event) { return event < counted_; });
        std::ranges::sort(earlier);
        for (const std::uint32_t event : earlier) add_to_tally(event, first_changes);
      }
      add_to_tally(static_cast<std::uint32_t>(counted_), first_changes);
    }
    for (const auto& [place, first] : first_changes) {
      Tally* tally = &tallies_[place.first];
      for (int depth = 0; depth < place.second; ++depth) tally = tally->late.get();
      sum_up(*tally, first);
    }
    for (const auto& [place, first] : first_changes) {
      if (place.second > 0) take_in_late_events(tallies_[place.first], false);
    }
  }

  /// Returns nothing unless a key is an attribute.
  std::vector<Key> keys_that_may_change(std::span<const std::uint32_t> events) const {
    std::vector<Key> keys;
    const auto is_attribute = [](const ValueSource& key) {
      return key.from == ValueSource::kItemAttribute || key.from == ValueSource::kUserAttribute;
    };
    if (std::ranges::none_of(spec_.keys, is_attribute)) return keys;
    for (const Index event : events) keys.push_back(key_of(event));
    return keys;
  }

  void remove(std::span<const std::uint32_t> events) {
    absl::flat_hash_map<Key, std::vector<std::uint32_t>> leaving;
    for (const std::uint32_t event : events) {
      if (is_tallied(event)) leaving[key_of(event)].push_back(event);
    }
    for (auto& [key, own] : leaving) {
      take_in_late_events(tallies_[key], true);
      exchange_events(tallies_[key], std::move(own), {});
    }
  }

  /// Moves those events whose keys are no longer `before`. A tally is summed up again only from its first event that
  /// has left or joined.
  void move_events(std::span<const std::uint32_t> events, const std::vector<Key>& before) {
    struct Moves {
      std::vector<std::uint32_t> leaving;
      std::vector<std::uint32_t> joining;
    };
    absl::flat_hash_map<Key, Moves> moves;
    for (std::size_t at = 0; at < before.size(); ++at) {
      const Key key = key_of(events[at]);
      if (key == before[at] || !is_tallied(events[at])) continue;
      moves[key].joining.push_back(events[at]);
      moves[before[at]].leaving.push_back(events[at]);
    }
    for (auto& [key, own] : moves) {
      take_in_late_events(tallies_[key], true);
      exchange_events(tallies_[key], std::move(own.leaving), std::move(own.joining));
    }
  }

  bool is_by_user() const { return is_by_user_; }

  /// Returns the sums of a key's events that are known at `now`. They may lie in `scratch`.
  const EventSums& sums_at(const Key& key, Time now, EventSums& scratch) const {
    const auto found = tallies_.find(key);
    scratch.clear();
    if (found == tallies_.end()) return scratch;
    const EventSums& sums = own_sums_at(found->second, now, scratch);
    if (!found->second.late) return sums;
    scratch = EventSums(sums);
    for (const Tally* late = found->second.late.get(); late != nullptr; late = late->late.get()) {
      EventSums more = no_sums();
      scratch.merge(own_sums_at(*late, now, more));
    }
    return scratch;
  }

  EventSums no_sums() const { return {spec_, std::ssize(index_.outcomes_)}; }

  void write(Matrix<const std::uint32_t> lines, const UnknownIds& unknown_ids, const UserEvents& user,
             const float* usual, Matrix<std::uint32_t> row_features) const {
    const Time now = EventTable::time_in(lines.data);
    const Index width = counter_width(spec_, std::ssize(index_.outcomes_));
    absl::flat_hash_map<Key, Index> first_rows;
    std::vector<Key> keys;
    std::vector<Index> twins;  // for each row, the first with its key
    for (Index row = 0; row < lines.rows; ++row) {
      keys.push_back(key_in(lines.row(row), &Column::of_rows, unknown_ids));
      twins.push_back(row > 0 && keys[row] == keys[row - 1] ? twins.back()
                                                            : first_rows.try_emplace(keys.back(), row).first->second);
    }
    absl::flat_hash_map<Index, EventSums> of_user = sum_user_events(user, first_rows);
    add_more_events(user, unknown_ids, first_rows, now, of_user);

    EventSums scratch = no_sums();
    std::vector<float> numbers;
    for (Index row = 0; row < lines.rows; ++row) {
      std::uint32_t* words = row_features.row(row) + spec_.first_feature;
      if (twins[row] < row) {
        std::copy_n(row_features.row(twins[row]) + spec_.first_feature, width, words);
        continue;
      }
      numbers.assign(width, NAN);
      if (std::count(keys[row].begin(), keys[row].begin() + std::ssize(columns_), 0) == 0) {
        const auto own = of_user.find(row);
        const EventSums& sums = own != of_user.end() ? own->second : sums_at(keys[row], now, scratch);
        sums.describe(index_.outcomes_, now, usual, numbers.data());
      }
      std::memcpy(words, numbers.data(), float_bytes(width));
    }
  }

 private:
  static constexpr std::size_t kEventsAMark = 64;
  static constexpr std::size_t kFewEvents = 4;  // They are added up anew for each request.
  static constexpr Index kMostEventsToAddAgain = 4096;

  struct Column {
    WordReader of_events;
    WordReader of_rows;
    std::optional<FirstIds> firsts;
  };

  struct Tally {
    std::vector<std::uint32_t> events;
    std::vector<EventSums> marks;
    std::unique_ptr<EventSums> latest;
    std::unique_ptr<Tally> late;  // Events wait here if too many of the others would have to be added again after them.
  };

  /// For a key, and for how deep one of its tallies lies among the late ones, the first event there that has changed.
  using FirstChanges = absl::flat_hash_map<std::pair<Key, int>, std::size_t>;

  bool is_tallied(Index event) const {
    const std::uint32_t user = log_.line(event)[EventTable::kUserWord];
    return !is_by_user_ || log_.is_busy(user) || (!tallied_users_.empty() && tallied_users_.contains(user));
  }

  void add_to_tally(std::uint32_t event, FirstChanges& first_changes) {
    const Key key = key_of(event);
    const auto place_in = [&](std::vector<std::uint32_t>& events) {
      if (event < log_.table().size()) return events.end();
      return std::ranges::upper_bound(events, log_.time(event), {}, [&](Index other) { return log_.time(other); });
    };
    Tally* tally = &tallies_[key];
    int depth = 0;
    for (; tally->events.end() - place_in(tally->events) > kMostEventsToAddAgain; ++depth) {
      if (!tally->late) tally->late = std::make_unique<Tally>();
      tally = tally->late.get();
    }
    const auto place = place_in(tally->events);
    std::size_t& first = first_changes.try_emplace({key, depth}, SIZE_MAX).first->second;
    first = std::min<std::size_t>(first, place - tally->events.begin());
    tally->events.insert(place, event);
  }

  /// Unless it `takes_all`, it waits until they are an eighth of the others, so each costs only a few additions.
  void take_in_late_events(Tally& tally, bool takes_all) const {
    if (!tally.late) return;
    take_in_late_events(*tally.late, takes_all);
    if (!takes_all && 8 * tally.late->events.size() < tally.events.size()) return;
    const std::unique_ptr<Tally> late = std::move(tally.late);
    tally.late = std::move(late->late);
    exchange_events(tally, {}, std::move(late->events));
  }

  /// Leaves the late events out. `scratch` must be clear.
  const EventSums& own_sums_at(const Tally& tally, Time now, EventSums& scratch) const {
    const IndexedLog::Events known = log_.known_at(tally.events, now);
    if (known.size() == tally.events.size() && tally.latest) return *tally.latest;
    const std::size_t marks = known.size() / kEventsAMark;
    if (marks > 0) scratch = tally.marks[marks - 1];
    add_events(known.subspan(marks * kEventsAMark), scratch);
    return scratch;
  }

  Key key_in(const std::uint32_t* line, WordReader Column::*reader, const UnknownIds& unknown_ids) const {
    Key key{};
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const Column& column = columns_[at];
      const std::uint32_t code = key[at] = (column.*reader)(line);
      if (!column.firsts) continue;
      if (!UnknownIds::is_one(code)) {
        key[at] = column.firsts->codes[code];
        continue;
      }
      const std::string_view first = FirstIds::of_list(unknown_ids.id_of(*column.of_rows.dictionary, code));
      if (const std::uint32_t known = column.firsts->ids.find(first); known > 0 || first.empty()) key[at] = known;
    }
    return key;
  }

  Key key_of(Index event) const { return key_in(log_.line(event), &Column::of_events, no_unknown_ids_); }

  void add_events(IndexedLog::Events events, EventSums& sums) const {
    std::vector<float> outcomes;
    for (const Index event : events) {
      outcomes.clear();
      index_.read_outcomes(event, outcomes);
      index_.add_to(sums, event, outcomes);
    }
  }

  void exchange_events(Tally& tally, std::vector<std::uint32_t> leaving, std::vector<std::uint32_t> joining) const {
    const auto is_earlier = [&](std::uint32_t one, std::uint32_t other) {
      return std::pair(log_.time(one), one) < std::pair(log_.time(other), other);
    };
    std::vector<std::uint32_t>& events = tally.events;
    auto first = events.end();
    for (std::vector<std::uint32_t>* moved : {&leaving, &joining}) {
      std::ranges::sort(*moved, is_earlier);
      if (!moved->empty()) first = std::lower_bound(events.begin(), first, moved->front(), is_earlier);
    }
    std::vector<std::uint32_t> staying;
    std::set_difference(first, events.end(), leaving.begin(), leaving.end(), std::back_inserter(staying), is_earlier);
    events.erase(first, events.end());
    const std::size_t unchanged = events.size();
    std::ranges::merge(staying, joining, std::back_inserter(events), is_earlier);
    sum_up(tally, unchanged);
  }

  /// Brings a tally's sums up to date, given that its events before `first` are as they were.
  void sum_up(Tally& tally, std::size_t first) const {
    const IndexedLog::Events events = tally.events;
    if (events.size() <= kFewEvents) {
      tally.marks.clear();
      tally.latest.reset();
      return;
    }
    tally.marks.resize(first / kEventsAMark, no_sums());
    tally.latest = std::make_unique<EventSums>(tally.marks.empty() ? no_sums() : tally.marks.back());
    for (first = tally.marks.size() * kEventsAMark; first < events.size(); first += kEventsAMark) {
      add_events(events.subspan(first, std::min(kEventsAMark, events.size() - first)), *tally.latest);
      if (first + kEventsAMark <= events.size()) tally.marks.push_back(*tally.latest);
    }
  }

  /// Returns the sums of the user's events for those keys that have any, by the key's first row.
  absl::flat_hash_map<Index, EventSums> sum_user_events(const UserEvents& user,
                                                        const absl::flat_hash_map<Key, Index>& first_rows) const {
    absl::flat_hash_map<Index, EventSums> sums;
    const Index width = std::ssize(index_.outcomes_);
    for (Index at = 0; is_by_user_ && at < std::ssize(user.events); ++at) {
      const auto found = first_rows.find(key_of(user.events[at]));
      if (found == first_rows.end()) continue;
      index_.add_to(sums.try_emplace(found->second, spec_, width).first->second, user.events[at],
                    std::span(user.outcomes).subspan(at * width, width));
    }
    return sums;
  }

  /// Gives `sums` the whole sums of the keys that the request's own events have.
  void add_more_events(const UserEvents& user, const UnknownIds& unknown_ids,
                       const absl::flat_hash_map<Key, Index>& first_rows, Time now,
                       absl::flat_hash_map<Index, EventSums>& sums) const {
    const Index width = std::ssize(index_.outcomes_);
    std::map<Key, EventSums> more;
    for (Index at = 0; at < user.more_events.rows; ++at) {
      const std::uint32_t* line = user.more_events.row(at);
      more.try_emplace(key_in(line, &Column::of_rows, unknown_ids), spec_, width)
          .first->second.add(EventTable::time_in(line), std::span(user.more_outcomes).subspan(at * width, width));
    }
    for (const auto& [key, own] : more) {
      const auto found = first_rows.find(key);
      if (found == first_rows.end()) continue;
      EventSums scratch = no_sums();
      sums.try_emplace(found->second, sums_at(key, now, scratch)).first->second.merge(own);
    }
  }

  const CounterIndex& index_;
  const IndexedLog& log_;
  const CounterSpec& spec_;
  std::vector<Column> columns_;
  UnknownIds no_unknown_ids_;
  bool is_by_user_ = false;
  Index counted_ = 0;
  absl::flat_hash_set<std::uint32_t> tallied_users_;
  absl::flat_hash_map<Key, Tally> tallies_;
};

CounterIndex::CounterIndex(const EventStore& store, LogKind kind, const IndexedLog& log)
    : log_(log), outcomes_(store.spec().logs[kind].outcomes) {
  for (const EventOutcome& outcome : outcomes_) outcome_readers_.push_back(store.outcome_reader(outcome, log.table()));
  for (const CounterSpec& spec : store.spec().counters) {
    if (spec.log != kind) continue;
    if (counters_.empty()) counters_.push_back(std::make_unique<Counter>(*this, store, of_all_events_));
    counters_.push_back(std::make_unique<Counter>(*this, store, spec));
  }
}

CounterIndex::~CounterIndex() = default;

void CounterIndex::catch_up() {
  for (const std::unique_ptr<Counter>& counter : counters_) counter->catch_up();
}

void CounterIndex::remove(std::span<const std::uint32_t> events) {
  for (const std::unique_ptr<Counter>& counter : counters_) counter->remove(events);
}

void CounterIndex::follow_attributes(std::span<const std::uint32_t> events, const std::function<void()>& change) {
  std::vector<std::vector<Counter::Key>> before;
  for (const std::unique_ptr<Counter>& counter : counters_) before.push_back(counter->keys_that_may_change(events));
  change();
  catch_up();
  for (std::size_t at = 0; at < counters_.size(); ++at) counters_[at]->move_events(events, before[at]);
}

void CounterIndex::add_to(EventSums& sums, Index event, std::span<const float> outcomes) const {
  const Index shown = log_.impression_of(event);
  if (shown == event) return sums.add(log_.time(event), outcomes);
  std::vector<float> before;
  read_outcomes(shown, before);
  sums.update(log_.time(shown), before, outcomes);
}

void CounterIndex::read_outcomes(Index event, std::vector<float>& values) const {
  for (const auto& read : outcome_readers_) values.push_back(read(log_.line(event)));
}

void CounterIndex::write(Matrix<const std::uint32_t> lines, Matrix<const std::uint32_t> more_events,
                         const UnknownIds& unknown_ids, Matrix<std::uint32_t> row_features) const {
  if (counters_.empty() || lines.rows == 0) return;
  const Time now = EventTable::time_in(lines.data);
  EventSums scratch = counters_[0]->no_sums();
  EventSums all = counters_[0]->sums_at({}, now, scratch);
  Counter::UserEvents user{.more_events = more_events};
  for (Index at = 0; at < more_events.rows; ++at) {
    for (const auto& read : outcome_readers_) user.more_outcomes.push_back(read(more_events.row(at)));
    all.add(EventTable::time_in(more_events.row(at)), std::span(user.more_outcomes).last(outcomes_.size()));
  }
  std::vector<float> usual;
  for (std::size_t outcome = 0; outcome < outcomes_.size(); ++outcome) usual.push_back(all.mean(outcome));

  if (std::ranges::any_of(counters_, &Counter::is_by_user) && !log_.is_busy(lines.data[EventTable::kUserWord]))
    user.events = log_.of_user(lines.data[EventTable::kUserWord], now);
  for (const Index event : user.events) read_outcomes(event, user.outcomes);
  for (const std::unique_ptr<Counter>& counter : std::span(counters_).subspan(1))
    counter->write(lines, unknown_ids, user, usual.data(), row_features);
}

}  // namespace din
