#include "data/events/key_slots.h"

#include <bit>

#include "data/events/buckets.h"

namespace din {

namespace {

std::uint64_t hash_of_key(const std::uint32_t* codes, Index count) {
  std::uint64_t hash = 0;
  for (Index at = 0; at < count; ++at) hash = (std::rotl(hash, 29) ^ codes[at]) * 0x9E3779B97F4A7C15;
  return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
}

/// The keys of the events, or of the rows, in buckets by their hash. An entry is the key's codes and one more word.
class BucketedKeys {
 public:
  /// `write_entry(index, words)` writes an entry. Those with a missing code are left out.
  template <class WriteEntry>
  BucketedKeys(Index count, Index key_words, Index buckets, const Path& pages, ThreadPool& pool,
               const WriteEntry& write_entry)
      : width_(key_words + 1), plan_(ceil_div(count, kLinesATask), buckets), slots_(count, pages) {
    pool.run_ranges(count, kLinesATask, [&](Index begin, Index end, int) {
      std::uint32_t* counts = plan_.counts_of(begin / kLinesATask);
      std::vector<std::uint32_t> entry(width_);
      for (Index index = begin; index < end; ++index) {
        write_entry(index, entry.data());
        if (std::count(entry.begin(), entry.end() - 1, 0) > 0) {
          slots_[index] = KeySlots::kMissing;
          continue;
        }
        slots_[index] = static_cast<std::uint32_t>((hash_of_key(entry.data(), key_words) >> 40) * buckets >> 24);
        ++counts[slots_[index]];
      }
    });
    plan_.end_counting();
    entries_ = {static_cast<std::size_t>(plan_.starts().back() * width_), pages};
    for_entries(pool, [&](Index index, std::uint32_t* entry) { write_entry(index, entry); });
  }

  std::span<std::uint32_t> bucket(Index index) const {
    const std::vector<std::uint32_t>& starts = plan_.starts();
    return entries_.subspan(starts[index] * width_, (starts[index + 1] - starts[index]) * width_);
  }

  /// Returns each entry's slot, once its last word is its slot within the bucket. `before` counts the slots of the
  /// buckets before each.
  PagedArray<std::uint32_t> take_slots(const std::vector<std::uint32_t>& before, ThreadPool& pool) {
    for_entries(pool, [&](Index index, const std::uint32_t* entry) {
      const std::uint32_t own = entry[width_ - 1];
      slots_[index] = own == KeySlots::kNone ? own : before[slots_[index]] + own;
    });
    return slots_;
  }

 private:
  template <class Visit>
  void for_entries(ThreadPool& pool, const Visit& visit) {
    pool.run_ranges(std::ssize(slots_), kLinesATask, [&](Index begin, Index end, int) {
      std::vector<std::uint32_t> next = plan_.places_of(begin / kLinesATask);
      for (Index index = begin; index < end; ++index) {
        if (slots_[index] == KeySlots::kMissing) continue;
        std::uint32_t* entry = entries_.data() + next[slots_[index]]++ * width_;
        __builtin_prefetch(entry + 16);  // There are more buckets than the processor follows by itself.
        visit(index, entry);
      }
    });
  }

  Index width_;
  BucketPlan plan_;
  PagedArray<std::uint32_t> slots_;  // Until take_slots(), this holds each entry's bucket.
  PagedArray<std::uint32_t> entries_;
};

/// Numbers the keys of one bucket, and returns how many got a slot. An event's last word is its number, and a row's is
/// how many events it knows. Both become the key's slot.
std::uint32_t number_keys(std::span<std::uint32_t> events, std::span<std::uint32_t> rows, Index key_words) {
  const Index width = key_words + 1;
  const Index count = std::ssize(events) / width;
  std::vector<std::uint32_t> table(std::bit_ceil<std::size_t>(3 * count + 1));  // a key's first event, from 1
  const auto first_event_of = [&](const std::uint32_t* key) -> std::uint32_t& {
    for (std::size_t at = hash_of_key(key, key_words) >> 8;; ++at) {
      std::uint32_t& first = table[at & (table.size() - 1)];
      if (first == 0) return first;
      const std::uint32_t* other = &events[(first - 1) * width];
      if (std::mismatch(key, key + key_words, other).first == key + key_words) return first;
    }
  };
  std::vector<std::uint32_t> firsts(count);  // by event
  for (Index event = 0; event < count; ++event) {
    std::uint32_t& first = first_event_of(&events[event * width]);
    if (first == 0) first = static_cast<std::uint32_t>(event + 1);
    firsts[event] = first;
  }
  std::vector<std::uint32_t> slots(count + 1, KeySlots::kNone);  // by a key's first event
  std::uint32_t used = 0;
  for (Index at = 0; at < std::ssize(rows); at += width) {
    const std::uint32_t first = first_event_of(&rows[at]);
    std::uint32_t& last_word = rows[at + key_words];
    if (first > 0 && slots[first] == KeySlots::kNone && events[first * width - 1] < last_word) slots[first] = ++used;
    last_word = slots[first];
  }
  for (Index event = 0; event < count; ++event) events[event * width + key_words] = slots[firsts[event]];
  return used;
}

}  // namespace

KeySlots::KeySlots(const EventStore& store, const CounterSpec& counter, const CountedLog& log, RowsInTime rows,
                   Index first_turn, Index most_slots, ThreadPool& pool)
    : events_(log.events), rows_(rows), first_turn_(first_turn) {
  double combinations = 1;
  for (const ValueSource& key : counter.keys) {
    sizes_.push_back(static_cast<std::uint32_t>(columns_.emplace_back(store, key, events_, rows.table).size()));
    combinations *= sizes_.back();
  }
  are_listed_ = columns_.size() > 1 && combinations > static_cast<double>(std::min<Index>(most_slots, INT32_MAX));
  if (are_listed_) {
    list_slots(log, store.pages_for(std::max(events_.size(), rows.size())), pool);
  } else {
    size_ = static_cast<Index>(combinations);
  }
}

void KeySlots::list_slots(const CountedLog& log, const Path& pages, ThreadPool& pool) {
  const Index key_words = std::ssize(columns_);
  const Index buckets = BucketPlan::buckets_for(events_.size());
  BucketedKeys events(events_.size(), key_words, buckets, pages, pool, [&](Index event, std::uint32_t* words) {
    for (const KeyColumn& column : columns_) *words++ = column.of_event(events_.line(event));
    *words = static_cast<std::uint32_t>(event);
  });
  BucketedKeys rows(rows_.size() - first_turn_, key_words, buckets, pages, pool, [&](Index row, std::uint32_t* words) {
    for (const KeyColumn& column : columns_) *words++ = column.of_row(rows_.line(first_turn_ + row));
    *words = log.known[first_turn_ + row];
  });
  std::vector<std::uint32_t> before(buckets + 1);
  pool.run(buckets, [&](Index bucket, int) {
    before[bucket + 1] = number_keys(events.bucket(bucket), rows.bucket(bucket), key_words);
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  size_ = before.back();
  of_events_ = events.take_slots(before, pool);
  of_rows_ = rows.take_slots(before, pool);
}

}  // namespace din
