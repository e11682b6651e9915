#include "data/events/replay.h"

#include <chrono>
#include <cmath>
#include <numeric>
#include <set>

#include "core/raw_bytes.h"

namespace din {
namespace {

/// A column of one log whose ids go to a table.
struct TableColumn {
  LogKind log;
  WordReader word;
  bool holds_lists;
};

std::vector<TableColumn> columns_of_table(const EventStore& store, const Schema& schema, std::size_t table) {
  std::vector<TableColumn> columns;
  std::set<std::pair<LogKind, const Vocabulary*>> seen;
  const auto add = [&](const InputColumns& inputs, const std::vector<ValueSource>& sources, LogKind log) {
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      if (!inputs[at].has_table() || inputs[at].table != table) continue;
      const WordReader word = store.reader(sources[at], store.log(log));
      if (seen.emplace(log, word.dictionary).second) columns.push_back({log, word, inputs[at].is_bag()});
    }
  };
  add(schema.row_features(), store.spec().row_features, kMainLog);
  for (std::size_t at = 0; at < schema.histories.size(); ++at)
    add(schema.histories[at].lists(), store.spec().histories[at].fields, store.spec().histories[at].log);
  return columns;
}

/// When each id of a column was last seen, and how long ids stay away.
class Silences {
 public:
  Silences(const EventTable& log, const WordReader& word) : last_times_(word.dictionary->size() + 1, kEndOfTime) {
    for (Index event = 0; event < log.size(); ++event) {
      const Time before = std::exchange(last_times_[word(log.line(event))], log.time(event));
      if (before != kEndOfTime)
        ++by_hours_[std::min(static_cast<std::size_t>(seconds_between(before, log.time(event)) / 3600), kMostHours)];
    }
  }

  /// Returns the silence, in seconds, after which an id is dead.
  double fatal() const {
    Index rest = std::accumulate(by_hours_.begin(), by_hours_.end(), Index{0}) / 1000;
    std::size_t hours = kMostHours;
    while (hours > 0 && by_hours_[hours] <= rest) rest -= by_hours_[hours--];
    return 2 * 3600 * static_cast<double>(hours + 1);
  }

  bool has_spoken_within(Index code, double seconds, Time end) const {
    const Time last = last_times_[code];
    return last != kEndOfTime && (last >= end || seconds_between(last, end) <= seconds);
  }

 private:
  static constexpr std::size_t kMostHours = std::size_t{24} * 366;

  std::vector<Time> last_times_;  // by code
  std::vector<Index> by_hours_ = std::vector<Index>(kMostHours + 1);
};

std::optional<Vocabulary> live_ids_of_table(const EventStore& store, const std::vector<TableColumn>& columns,
                                            Time end) {
  // A shortlist knows a user by the items in the history alone, so there they count for longer.
  const double least = seconds_between(0, (store.spec().has_shortlist() ? 14 : 2) * kDay);
  Vocabulary live;
  for (const auto& [log, word, holds_lists] : columns) {
    const Silences silences(store.log(log), word);
    const double fatal = log == kMainLog ? std::max(silences.fatal(), least) : HUGE_VAL;
    // A log that is kept short shows no long silences. It then takes a month to call dead what it has lost.
    if (log == kMainLog &&
        seconds_between(store.log(log).time(0), end) < std::min(fatal, seconds_between(0, 30 * kDay)))
      return std::nullopt;
    for (Index code = 1; code <= word.dictionary->size(); ++code) {
      if (!silences.has_spoken_within(code, fatal, end)) continue;
      if (holds_lists) {
        for_ids_of_list(word.dictionary->id(code), [&](std::string_view id) { live.code_of(id); });
      } else {
        live.code_of(word.dictionary->id(code));
      }
    }
  }
  return live;
}

}  // namespace

ReplaySampler::ReplaySampler(const EventStore& store, const EventTable& log, Index older, Index fresh)
    : store_(store),
      log_(log),
      seed_(stable_hash(raw_bytes(std::span(&older, 1)), store.spec().seed)),
      recent_(store.spec().update->recent_share * static_cast<double>(older + 1)) {
  const Index rows_an_event = store.spec().training_negatives == LogSpec::kNoNegatives ? 1 : 1 + store.spec().negatives;
  const auto fewest = static_cast<double>(ceil_div(store.spec().update->fewest_older_rows, rows_an_event));
  constexpr Index kPoints = 1000;
  constexpr int kHalvings = 50;
  if (store.spec().request) request_ = store.reader(*store.spec().request, log);
  const double wanted = std::max(fewest, store.spec().update->older_for_each_new * static_cast<double>(fresh));
  double enough = 1 / weight_of(older);
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = (scale_ + enough) / 2;
    double chances = 0;
    for (Index point = 0; point < kPoints; ++point)
      chances += std::min(1.0, middle * weight_of(older * (2 * point + 1) / (2 * kPoints)));
    (chances * static_cast<double>(older) / kPoints < wanted ? scale_ : enough) = middle;
  }
}

bool ReplaySampler::takes(Index event, Index later) const {
  const std::uint32_t request = request_ ? (*request_)(log_.line(event)) : 0;
  const std::uint64_t hash = request > 0 ? stable_hash(request_->dictionary->id(request), seed_)
                                         : stable_hash(store_.users().id(log_.user(event)), seed_ + log_.time(event));
  return std::ldexp(static_cast<double>(hash >> 11), -53) < scale_ * weight_of(later);
}

NewRows describe_new_rows(const EventStore& store, const EventTable& lines, Index first, Index count) {
  const LogSpec& spec = store.spec();
  const EventTable& log = store.log(kMainLog);
  NewRows rows{.end = end_of_events(store)};
  for (Index row = first; row < first + count; ++row) {
    rows.times.push_back(lines.time(row));
    rows.users.push_back(stable_hash(store.users().id(lines.user(row))));
    rows.items.push_back(stable_hash(store.items().id(lines.item(row))));
  }
  for (const ValueSource& label : spec.labels) rows.windows.push_back(store.window_of(label));
  rows.windows.resize(std::max<std::size_t>(spec.labels.size(), 1));

  const auto describe = [&](const std::string& noun, const std::string& column, Index word, Index ids, Index listed) {
    std::vector<Time> first_times(ids + 1, kEndOfTime);
    for (Index event = log.size() - 1; event >= 0; --event) first_times[log.line(event)[word]] = log.time(event);
    NewRows::Familiarity known{"known " + noun, column};
    NewRows::Familiarity in_table{"listed " + noun, column};
    for (Index row = first; row < first + count; ++row) {
      known.holds.push_back(is_known_at(first_times[lines.line(row)[word]], kDay, lines.time(row)));
      in_table.holds.push_back(lines.line(row)[word] <= listed);
    }
    rows.familiarity.push_back(std::move(known));
    if (listed > 0) rows.familiarity.push_back(std::move(in_table));
  };
  const std::array<std::string, 3>& keys = spec.logs[kMainLog].keys;
  describe("users", keys[EventLines::kUser], EventTable::kUserWord, store.users().size(), store.listed_users());
  describe("items", keys[EventLines::kItem], EventTable::kItemWord, store.items().size(),
           store.item_attributes().count);
  return rows;
}

Time end_of_events(const EventStore& store) {
  const EventTable& log = store.facts(kMainLog);
  const auto count_up_to = [&](Time last) { return log.count_before([&](Time time) { return time <= last; }); };
  Index count = count_up_to(store.last_time());
  const Index past = count_up_to(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  if (past < count && 1000 * (count - past) <= count) count = past;
  return count > 0 ? log.time(count - 1) + 1 : -kEndOfTime;
}

std::vector<std::optional<Vocabulary>> live_ids(const EventStore& store, const Schema& schema, std::size_t tables,
                                                Time end, ThreadPool& pool) {
  std::vector<std::optional<Vocabulary>> ids(tables);
  pool.run(std::ssize(ids), [&](Index table, int) {
    ids[table] = live_ids_of_table(store, columns_of_table(store, schema, table), end);
  });
  return ids;
}

}  // namespace din
