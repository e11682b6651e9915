#include "data/events/join.h"

#include <atomic>
#include <cmath>

#include "core/interruption.h"
#include "data/events/buckets.h"
#include "data/formats/readers.h"
#include "data/rows/dataset.h"

namespace din {
namespace {

/// Returns the main log's columns that say what came of an impression.
std::vector<StoredColumn> outcome_columns(const LogSpec& spec) {
  std::vector<StoredColumn> columns;
  const auto add = [&](const ValueSource& source) {
    if (source.from == ValueSource::kLine && !source.column.has_codes()) add_column(source.column, columns);
  };
  std::ranges::for_each(spec.labels, add);
  for (const EventOutcome& outcome : spec.logs[kMainLog].outcomes) add(outcome.source);
  return columns;
}

std::uint64_t key_in(const std::uint32_t* words) { return static_cast<std::uint64_t>(EventTable::time_in(words)); }

/// Keys that differ may collide, since the lines of one key are compared anyway. It is never 0.
std::uint64_t mixed(std::uint64_t key, std::uint32_t code) {
  key = (key ^ key >> 31) * 0x9E3779B97F4A7C15 + code;
  return (key ^ key >> 29) * 0xBF58476D1CE4E5B9 | 1;
}

bool is_whole(const std::uint32_t* line) {
  return line[EventTable::kUserWord] != 0 && line[EventTable::kItemWord] != 0;
}

}  // namespace

LogFile with_join_columns(const LogSpec& spec) {
  const JoinSpec& join = spec.join;
  LogFile file = spec.logs[kMainLog];
  const auto add = [&](const std::string& name, StoredColumn::Kind kind, Index width) {
    file.columns.push_back({name.empty() ? kNoColumn : name, kind, width, false});
  };
  add(join.event_id.empty() ? kPostedEventId : join.event_id,
      join.event_id.empty() ? StoredColumn::kPostedKey : StoredColumn::kKey, 2);
  add(join.request, StoredColumn::kKey, 2);
  add("", StoredColumn::kNumber, 1);
  for (const StoredColumn& outcome : outcome_columns(spec)) {
    const auto time = join.known_at.find(outcome.name);
    add(time != join.known_at.end() ? time->second : "", StoredColumn::kTime, 3);
    file.columns.back().is_required = time != join.known_at.end();
  }
  return file;
}

Join::Join(const LogSpec& spec)
    : columns_(with_join_columns(spec).columns),
      id_word_(EventTable(spec.logs[kMainLog].columns).width),
      request_word_(id_word_ + 2),
      click_word_(id_word_ + 4),
      has_requests_(!spec.join.request.empty()),
      joins_by_user_and_item_(!spec.join.by_user_and_item.empty()),
      as_of_(spec.period.as_of.value_or(kEndOfTime)) {
  const JoinSpec& join = spec.join;
  for (const StoredColumn& column : outcome_columns(spec)) {
    const auto window = join.windows.find(column.name);
    outcomes_.push_back({column.name, column.kind == StoredColumn::kFlag,
                         EventTable::kFirstColumn + offset_of(columns_, column),
                         click_word_ + 1 + 3 * std::ssize(outcomes_),
                         window != join.windows.end() ? std::optional(window->second) : std::nullopt,
                         is_named(join.by_user_and_item, column.name), is_named(join.zero_if_blank, column.name)});
  }
}

void Join::complete(std::uint32_t* line) const {
  const Time time = EventTable::time_in(line);
  line[click_word_] = 0;
  for (const Outcome& outcome : outcomes_) {
    if (outcome.is_zero_if_blank && std::isnan(number_in(line[outcome.word]))) line[outcome.word] = 0;
    const float value = number_in(line[outcome.word]);
    const std::uint32_t before = line[outcome.time_word + 2] = outcome.is_flag ? 0 : std::bit_cast<std::uint32_t>(NAN);
    const bool has_happened = outcome.is_flag ? value > 0 : !std::isnan(value);
    const Time stated = outcome.known_at(line);
    const bool is_cut_off = stated >= as_of_;
    if (has_happened && is_cut_off) line[outcome.word] = before;
    if (!has_happened || is_cut_off || stated < time) std::memcpy(line + outcome.time_word, &time, sizeof time);
    if (outcome.is_flag && has_happened && (stated < time || (stated == time && !is_cut_off)))
      line[click_word_] = std::max(line[click_word_], outcome.joins_by_user_and_item ? 2U : 1U);
  }
}

bool Join::has_key(const std::uint32_t* line) const {
  return joins_by_user_and_item_ || key_in(line + id_word_) != 0 || key_in(line + request_word_) != 0;
}

bool Join::may_join(const std::uint32_t* one, const std::uint32_t* other) const {
  const auto share = [&](Index word) { return key_in(one + word) != 0 && key_in(one + word) == key_in(other + word); };
  return joins_by_user_and_item_ || share(id_word_) || share(request_word_);
}

void Join::fold(const std::uint32_t* line, std::uint32_t* impression) const {
  const Time shown_at = EventTable::time_in(impression);
  for (const Outcome& outcome : outcomes_) {
    const float value = number_in(line[outcome.word]);
    const bool has_changed = outcome.known_at(impression) > shown_at;
    const std::uint32_t before = has_changed ? outcome.word_before(impression) : impression[outcome.word];
    // Trackers write 0 for what has not happened yet.
    const bool sets = std::isnan(number_in(before)) && !outcome.is_flag
                          ? !std::isnan(value)
                          : !(std::abs(number_in(before)) > 0) && std::abs(value) > 0;
    const Time known_at = std::max(outcome.known_at(line), shown_at);
    if (!sets || (has_changed && known_at >= outcome.known_at(impression))) continue;
    impression[outcome.word] = line[outcome.word];
    std::memcpy(impression + outcome.time_word, &known_at, sizeof known_at);
    impression[outcome.time_word + 2] = before;
  }
  for (const Index word : {id_word_, request_word_}) {
    if (key_in(impression + word) == 0) std::copy_n(line + word, 2, impression + word);
  }
}

/// Joins the lines that share one kind of key. They go into buckets by it, which fit a core's cache.
class Join::Pass {
 public:
  enum Key { kEventId, kRequestAndItem, kUserAndItem };

  Pass(const Join& join, Key key, const EventTable& lines, std::span<std::uint8_t> is_joined)
      : join_(join), key_(key), lines_(lines), is_joined_(is_joined) {}

  /// Returns how many lines have a key that another user has too.
  Index run(ThreadPool& pool, const Path& pages) {
    const Index buckets = BucketPlan::buckets_for(lines_.size());
    BucketPlan plan(ceil_div(lines_.size(), kLinesATask), buckets);
    const auto for_keys = [&](Index begin, Index end, const auto& visit) {
      for (Index line = begin; line < end; ++line) {
        if (const std::uint64_t key = is_joined_[line] != 0 ? 0 : key_of(lines_.line(line)))
          visit((key >> 32) * buckets >> 32, Entry{static_cast<std::uint32_t>(key), static_cast<std::uint32_t>(line)});
      }
    };
    pool.run_ranges(lines_.size(), kLinesATask, [&](Index begin, Index end, int) {
      for_keys(begin, end, [counts = plan.counts_of(begin / kLinesATask)](Index bucket, Entry) { ++counts[bucket]; });
    });
    plan.end_counting();
    if (plan.starts().back() < 2) return 0;
    const PagedArray<Entry> entries(plan.starts().back(), pages);
    pool.run_ranges(lines_.size(), kLinesATask, [&](Index begin, Index end, int) {
      std::vector<std::uint32_t> next = plan.places_of(begin / kLinesATask);
      for_keys(begin, end, [&](Index bucket, Entry entry) { entries[next[bucket]++] = entry; });
    });
    Interruption::check();
    pool.run(buckets, [&](Index bucket, int) {
      std::vector<Entry> own(entries.begin() + plan.starts()[bucket], entries.begin() + plan.starts()[bucket + 1]);
      std::ranges::sort(own, {}, &Entry::short_key);
      for_runs(own, &Entry::short_key, [&](std::span<Entry> run) { join_run(run); });
    });
    return shared_;
  }

 private:
  struct Entry {
    std::uint32_t short_key;  // The bucket stands for some more of its bits.
    std::uint32_t line;
  };

  template <class KeyOf, class Visit>
  static void for_runs(std::span<Entry> entries, const KeyOf& key_of, const Visit& visit) {
    for (auto run = entries.begin(), after = run; run != entries.end(); run = after) {
      for (++after; after != entries.end() && std::invoke(key_of, *after) == std::invoke(key_of, *run);) ++after;
      if (after - run > 1) visit(std::span(run, after));
    }
  }

  std::uint64_t key_of(const std::uint32_t* line) const {
    if (key_ == kEventId) return key_in(line + join_.id_word_);
    const std::uint64_t first = key_ == kUserAndItem ? line[EventTable::kUserWord] : key_in(line + join_.request_word_);
    return first != 0 && line[EventTable::kItemWord] != 0 ? mixed(first, line[EventTable::kItemWord]) : 0;
  }

  /// Orders the lines of one time by what they say, so that the order of their arrival decides nothing.
  std::uint64_t outcomes_in(const std::uint32_t* line) const {
    std::uint64_t hash = 0;
    for (const Outcome& outcome : join_.outcomes_) hash = mixed(hash, line[outcome.word]);
    return hash;
  }

  void join(Entry line, Entry impression) const {
    join_.fold(lines_.line(line.line), lines_.line(impression.line));
    is_joined_[line.line] = 1;
  }

  void join_run(std::span<Entry> run) {
    const auto whole_key = [&](Entry entry) { return key_of(lines_.line(entry.line)); };
    // Lines that lack a key of their own come last, and at one time a click comes after its impression.
    std::ranges::sort(run, {}, [&](Entry entry) {
      const std::uint32_t* line = lines_.line(entry.line);
      return std::tuple(key_of(line), !is_whole(line), line[EventTable::kUserWord], line[EventTable::kItemWord],
                        EventTable::time_in(line), line[join_.click_word_], outcomes_in(line), entry.line);
    });
    for_runs(run, whole_key, [&](std::span<Entry> lines) {
      const auto partial = std::ranges::find_if(lines, [&](Entry entry) { return !is_whole(lines_.line(entry.line)); });
      const std::span<Entry> whole(lines.begin(), partial);
      if (whole.empty()) return;
      if (lines_.user(whole.front().line) != lines_.user(whole.back().line)) shared_ += std::ssize(whole);
      for_runs(
          whole, [&](Entry entry) { return std::pair(lines_.user(entry.line), lines_.item(entry.line)); },
          [&](std::span<Entry> own) { join_user_and_item(own); });
      for (const Entry line : std::span(partial, lines.end())) join_partial(line, whole);
    });
  }

  /// Without a key, a line joins the last impression before it, if it has an outcome whose window is open.
  void join_user_and_item(std::span<Entry> lines) const {
    Entry impression = lines[0];
    for (const Entry entry : lines.subspan(1)) {
      const std::uint32_t* line = lines_.line(entry.line);
      const std::uint32_t* earlier = lines_.line(impression.line);
      const auto is_awaited = [&](const Outcome& outcome) {
        const float value = number_in(line[outcome.word]);
        const bool is_set = outcome.is_flag ? line[join_.click_word_] == 2 && value > 0
                                            : !std::isnan(value) && std::isnan(number_in(earlier[outcome.word]));
        return outcome.joins_by_user_and_item && is_set &&
               !is_known_at(EventTable::time_in(earlier), outcome.window.value_or(kEndOfTime),
                            EventTable::time_in(line));
      };
      if (key_ != kUserAndItem || std::ranges::any_of(join_.outcomes_, is_awaited)) {
        join(entry, impression);
      } else {
        impression = entry;
      }
    }
  }

  /// A line without a user or an item joins an impression only if no other could be meant.
  void join_partial(Entry entry, std::span<const Entry> whole) const {
    constexpr std::size_t kMostSearched = 1024;
    if (whole.size() > kMostSearched) return;
    const std::uint32_t* line = lines_.line(entry.line);
    std::vector<Entry> fitting;
    std::ranges::copy_if(whole, std::back_inserter(fitting), [&](Entry other) {
      const auto fits = [&](Index word) { return line[word] == 0 || line[word] == lines_.line(other.line)[word]; };
      return is_joined_[other.line] == 0 && fits(EventTable::kUserWord) && fits(EventTable::kItemWord);
    });
    std::ranges::sort(fitting, {}, &Entry::line);
    if (fitting.size() == 1 ||
        (fitting.size() > 1 &&
         lines_.time(fitting[1].line) > std::max(lines_.time(entry.line), lines_.time(fitting[0].line))))
      join(entry, fitting[0]);
  }

  const Join& join_;
  Key key_;
  const EventTable& lines_;
  std::span<std::uint8_t> is_joined_;
  std::atomic<Index> shared_ = 0;
};

Join::Counts Join::run(EventTable& lines, std::span<std::uint32_t> file_order, ThreadPool& pool,
                       const Path& pages) const {
  std::vector<std::uint8_t> is_joined(lines.size());
  Counts counts{.shared_ids = Pass(*this, Pass::kEventId, lines, is_joined).run(pool, pages)};
  if (has_requests_) Pass(*this, Pass::kRequestAndItem, lines, is_joined).run(pool, pages);
  if (joins_by_user_and_item_) Pass(*this, Pass::kUserAndItem, lines, is_joined).run(pool, pages);
  Index kept = 0;
  for (Index at = 0; at < std::ssize(is_joined); ++at) {
    const std::uint32_t* line = lines.line(at);
    const Index clicks = line[click_word_] > 0 ? 1 : 0;
    if (is_joined[at] != 0) {
      ++counts.joined;
      counts.joined_clicks += clicks;
    } else if (!is_whole(line) && (key_in(line + id_word_) != 0 || key_in(line + request_word_) != 0)) {
      ++counts.unmatched;
    } else {
      counts.lone_clicks += clicks;
      if (kept < at) std::copy_n(line, lines.width, lines.line(kept));
      if (!file_order.empty()) file_order[kept] = file_order[at];
      ++kept;
    }
  }
  lines.words = lines.words.part(0, kept * lines.width);
  return counts;
}

}  // namespace din
