// A sample sort. The lines go into buckets of neighbouring times, and each bucket is then sorted within a core's cache.
#include "data/events/event_sort.h"

#include <algorithm>
#include <atomic>

#include "core/interruption.h"
#include "core/random.h"
#include "data/events/buckets.h"

namespace din {

namespace {

/// Returns whether the table's line `index` equals one of those just before it, back to `first`. Text that is only
/// carried does not count.
bool repeats_a_line(const EventTable& table, Index first, Index index) {
  constexpr Index kMostCompared = 16;
  const std::uint32_t* line = table.line(index);
  for (Index earlier = index - 1; earlier >= std::max(index - kMostCompared, first); --earlier) {
    const std::uint32_t* other = table.line(earlier);
    if (!std::equal(line, line + EventTable::kFirstColumn, other)) return false;
    bool is_equal = true;
    Index word = EventTable::kFirstColumn;
    for (const StoredColumn& column : table.columns) {
      const bool has_own_keys = line[EventTable::kUserWord] != 0 && line[EventTable::kItemWord] != 0;
      is_equal &= column.kind == StoredColumn::kText || (column.is_key() && has_own_keys) ||
                  std::equal(line + word, line + word + column.width, other + word);
      word += column.width;
    }
    if (is_equal) return true;
  }
  return false;
}

class EventSorter {
 public:
  EventSorter(const std::vector<ParsedLines>& lines, const EventTable& layout, const Vocabulary& users,
              const Vocabulary& items, const std::vector<ForgottenUsers::Past>& forgotten, const LogSpec& spec,
              ThreadPool& pool)
      : spec_(spec),
        forgotten_(forgotten),
        pool_(pool),
        table_(layout.columns),
        user_hashes_(hashes_of_ids<std::uint32_t>(users, pool, spec.seed)),
        item_hashes_(hashes_of_ids<std::uint32_t>(items, pool, spec.seed)) {
    for (const auto& [words, codes, is_of_journal] : lines) {
      has_journal_ |= is_of_journal;
      const Index count = std::ssize(words) / table_.width;
      for (Index first = 0; first < count; first += kLinesATask) {
        pieces_.push_back(
            {&words[first * table_.width], codes, lines_, std::min(kLinesATask, count - first), is_of_journal});
        lines_ += pieces_.back().count;
      }
    }
  }

  SortedEvents sort(const Path& pages) {
    const std::vector<std::uint32_t> starts = fill_buckets(pages);
    Interruption::check();
    const Index buckets = std::ssize(starts) - 1;
    std::vector<Scratch> scratch(pool_.workers());
    std::vector<SortedBucket> sorted(buckets);
    pool_.run(buckets, [&](Index bucket, int worker) {
      sorted[bucket] = sort_bucket(starts[bucket], starts[bucket + 1], scratch[worker]);
    });
    SortedBucket all;
    for (Index bucket = 0; bucket < buckets; ++bucket) {
      const Index first = starts[bucket];
      const auto [kept, repeats, journal_copies] = sorted[bucket];
      if (all.kept < first) {
        std::copy(table_.line(first), table_.line(first + kept), table_.line(all.kept));
        std::copy(file_order_.begin() + first, file_order_.begin() + first + kept, file_order_.begin() + all.kept);
      }
      all = {all.kept + kept, all.repeats + repeats, all.journal_copies + journal_copies};
    }
    return {table_.words.part(0, all.kept * table_.width),
            file_order_,
            lines_ - starts.back() - forgotten_lines_,
            all.repeats,
            all.journal_copies,
            forgotten_lines_};
  }

 private:
  struct Piece {
    const std::uint32_t* words;
    const CodeMaps* codes;
    Index first_line;
    Index count;
    bool is_of_journal;
  };

  struct SortedBucket {
    Index kept = 0;
    Index repeats = 0;
    Index journal_copies = 0;
  };

  /// Buckets part the lines by their time and their user's hash, so a line and its repeats share one.
  using Bound = std::pair<Time, std::uint32_t>;

  struct SortKey {
    Time time;
    std::uint64_t hashes;  // the user's, and then the item's
    Index place;           // in the bucket, whose lines are in the files' order

    auto operator<=>(const SortKey&) const = default;
  };

  struct Scratch {
    std::vector<SortKey> keys;
    std::vector<std::uint32_t> words;
    std::vector<std::uint32_t> file_order;
  };

  Bound bound_of(const Piece& piece, Index line) const {
    const std::uint32_t* words = piece.words + line * table_.width;
    return {EventTable::time_in(words),
            user_hashes_[(*piece.codes)[EventTable::kUserWord][words[EventTable::kUserWord]]]};
  }

  /// Returns where each bucket but the first starts.
  std::vector<Bound> choose_bounds() const {
    constexpr Index kSamplesABucket = 16;
    const Index buckets = BucketPlan::buckets_for(lines_);
    if (buckets == 1) return {};
    std::vector<Bound> sample;
    auto piece = pieces_.begin();
    for (Index at = 0; at < buckets * kSamplesABucket; ++at) {
      const Index line = at * lines_ / (buckets * kSamplesABucket);
      while (line >= piece->first_line + piece->count) ++piece;
      sample.push_back(bound_of(*piece, line - piece->first_line));
    }
    std::sort(sample.begin(), sample.end());
    std::vector<Bound> bounds;
    for (Index bucket = 1; bucket < buckets; ++bucket) bounds.push_back(sample[bucket * kSamplesABucket]);
    return bounds;
  }

  /// Copies the lines into the table, in the store's codes. Returns where each bucket starts, and their end.
  std::vector<std::uint32_t> fill_buckets(const Path& pages) {
    constexpr std::uint16_t kIgnored = UINT16_MAX;
    const std::vector<Bound> bounds = choose_bounds();
    BucketPlan plan(std::ssize(pieces_), std::ssize(bounds) + 1);
    const PagedArray<std::uint16_t> buckets(lines_, {});
    pool_.run(std::ssize(pieces_), [&](Index index, int) {
      const Piece& piece = pieces_[index];
      std::uint32_t* counts = plan.counts_of(index);
      auto next = bounds.begin();  // Most logs are nearly in order, so a line's bucket is often that of the last.
      for (Index line = 0; line < piece.count; ++line) {
        const Time time = EventTable::time_in(piece.words + line * table_.width);
        const bool is_forgotten =
            !forgotten_.empty() &&
            forgotten_[(*piece.codes)[EventTable::kUserWord][piece.words[line * table_.width + EventTable::kUserWord]]]
                .holds(time, piece.is_of_journal);
        if (is_forgotten) ++forgotten_lines_;
        if (is_forgotten || spec_.period.ignores(time)) {
          buckets[piece.first_line + line] = kIgnored;
          continue;
        }
        if ((next != bounds.end() && time >= next->first) || (next != bounds.begin() && time <= next[-1].first))
          next = std::upper_bound(bounds.begin(), bounds.end(), bound_of(piece, line));
        ++counts[buckets[piece.first_line + line] = static_cast<std::uint16_t>(next - bounds.begin())];
      }
    });
    plan.end_counting();
    table_.words = {static_cast<std::size_t>(plan.starts().back() * table_.width), pages};
    file_order_ = {plan.starts().back(), pages};
    pool_.run(std::ssize(pieces_), [&](Index index, int) {
      const Piece& piece = pieces_[index];
      std::vector<std::uint32_t> next = plan.places_of(index);
      for (Index line = 0; line < piece.count; ++line) {
        const std::uint16_t bucket = buckets[piece.first_line + line];
        if (bucket == kIgnored) continue;
        copy_line(piece.words + line * table_.width, *piece.codes, table_.line(next[bucket]));
        file_order_[next[bucket]++] = static_cast<std::uint32_t>(piece.first_line + line);
      }
    });
    return plan.starts();
  }

  /// Takes the keys out whose lines are the journal's copies of the log's. Each of the log's lines stands for one.
  void remove_journal_copies(Scratch& scratch) const {
    const auto line_of = [&](const SortKey& key) { return &scratch.words[key.place * table_.width]; };
    const auto is_of_journal = [&](const SortKey& key) {
      return std::ranges::upper_bound(pieces_, Index{scratch.file_order[key.place]}, {}, &Piece::first_line)[-1]
          .is_of_journal;
    };
    std::vector<SortKey>& keys = scratch.keys;
    std::vector<std::uint32_t*> originals;
    for (auto run = keys.begin(), after = run; run != keys.end(); run = after) {
      after = std::find_if(run, keys.end(),
                           [&](const SortKey& key) { return key.time != run->time || key.hashes != run->hashes; });
      if (after - run == 1) continue;
      originals.clear();
      for (const SortKey& key : std::span(run, after)) {
        if (!is_of_journal(key)) originals.push_back(line_of(key));
      }
      for (SortKey& key : std::span(run, after)) {
        if (!is_of_journal(key)) continue;
        const auto original = std::ranges::find_if(
            originals, [&](const std::uint32_t* line) { return is_copy_of(line, line_of(key), table_); });
        if (original == originals.end()) continue;
        take_keys_of_copy(*original, line_of(key), table_);
        originals.erase(original);
        key.place = -1;
      }
    }
    std::erase_if(keys, [](const SortKey& key) { return key.place < 0; });
  }

  /// The lines that are kept move up to the bucket's start.
  SortedBucket sort_bucket(Index first, Index end, Scratch& scratch) const {
    std::vector<SortKey>& keys = scratch.keys;
    keys.resize(end - first);
    for (Index line = first; line < end; ++line) {
      keys[line - first] = {table_.time(line),
                            std::uint64_t{user_hashes_[table_.user(line)]} << 32 | item_hashes_[table_.item(line)],
                            line - first};
    }
    if (std::ranges::is_sorted(keys, {}, &SortKey::time)) {
      for (auto run = keys.begin(), after = run; run != keys.end(); run = after) {
        after = std::find_if(run, keys.end(), [&](const SortKey& key) { return key.time != run->time; });
        std::sort(run, after);
      }
    } else {
      std::sort(keys.begin(), keys.end());
    }
    scratch.words.assign(table_.line(first), table_.line(end));
    scratch.file_order.assign(file_order_.begin() + first, file_order_.begin() + end);
    if (has_journal_) remove_journal_copies(scratch);
    Index kept = first;
    Index repeats = 0;
    for (const SortKey& key : keys) {
      std::copy_n(&scratch.words[key.place * table_.width], table_.width, table_.line(kept));
      file_order_[kept] = scratch.file_order[key.place];
      const bool is_repeat = repeats_a_line(table_, first, kept);
      if (is_repeat) ++repeats;
      if (!is_repeat || !spec_.drops_repeats) ++kept;
    }
    return {kept - first, repeats, end - first - std::ssize(keys)};
  }

  const LogSpec& spec_;
  const std::vector<ForgottenUsers::Past>& forgotten_;
  std::atomic<Index> forgotten_lines_ = 0;
  ThreadPool& pool_;
  EventTable table_;
  PagedArray<std::uint32_t> file_order_;
  LargeVector<std::uint32_t> user_hashes_;
  LargeVector<std::uint32_t> item_hashes_;
  std::vector<Piece> pieces_;
  Index lines_ = 0;
  bool has_journal_ = false;
};

}  // namespace

SortedEvents sort_events(const std::vector<ParsedLines>& lines, const EventTable& layout, const Vocabulary& users,
                         const Vocabulary& items, const std::vector<ForgottenUsers::Past>& forgotten,
                         const LogSpec& spec, ThreadPool& pool, const Path& pages) {
  return EventSorter(lines, layout, users, items, forgotten, spec, pool).sort(pages);
}

}  // namespace din
