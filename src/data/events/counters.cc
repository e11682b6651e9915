#include "data/events/counters.h"

#include <deque>

#include "core/interruption.h"
#include "data/events/key_slots.h"

namespace din {

namespace {

constexpr Index kRowsAStep = 4096;

/// The running sums of those keys of one counter whose slots lie in a range.
class RunningSums {
 public:
  RunningSums(const CounterSpec& counter, const CountedLog& log, const KeySlots& slots, Index first_slot, Index count)
      : log_(log),
        slots_(slots),
        layout_(counter, std::ssize(log.outcomes)),
        size_(layout_.size()),
        first_slot_(static_cast<std::uint32_t>(first_slot)),
        count_(static_cast<std::uint32_t>(count)),
        sums_(count * size_, {}),
        row_slots_(kRowsAStep),
        seen_(kRowsAStep * size_),
        none_(size_) {
    for (Index event = 0; event < kAhead; ++event) look_ahead(event);
  }

  /// Adds the events up to the rows of one step, and notes the sums that each row sees.
  void advance(Index begin, Index end) {
    for (Index turn = begin; turn < end; ++turn) row_slots_[turn - begin] = slots_.of_row(turn);
    for (Index row = 0; row < end - begin; ++row) {
      if (row + kAhead < end - begin) prefetch(row_slots_[row + kAhead]);
      for (const Index known = log_.known[begin + row]; next_event_ < known; ++next_event_) {
        const std::uint32_t slot = event_slots_[next_event_ % kAhead];
        look_ahead(next_event_ + kAhead);
        if (!holds(slot)) continue;
        if (const Index shown = log_.events.impression_of(next_event_); shown == next_event_) {
          layout_.add(sums_of(slot), log_.events.time(shown), log_.outcomes_of(shown));
        } else {
          layout_.update(sums_of(slot), log_.events.time(shown), log_.outcomes_of(shown),
                         log_.outcomes_of(next_event_));
        }
      }
      if (holds(row_slots_[row])) std::memcpy(&seen_[row * size_], sums_of(row_slots_[row]), size_ * sizeof(double));
    }
  }

  /// Returns the sums that a row of that step has seen, if its slot is in the range.
  const double* seen_by(Index row) const { return &seen_[row * size_]; }

  /// Writes the numbers of a row of that step, unless its key has a slot outside the range.
  void describe(Index row, Time now, const float* usual, std::span<float> numbers) const {
    const std::uint32_t slot = row_slots_[row];
    if (slot == KeySlots::kMissing) {
      std::fill(numbers.begin(), numbers.end(), NAN);
    } else if (slot == KeySlots::kNone || holds(slot)) {
      layout_.describe(holds(slot) ? seen_by(row) : none_.data(), log_.outcomes, now, usual, numbers.data());
    }
  }

 private:
  /// A key's sums lie anywhere in memory, so they are asked for so many events or rows before they are needed.
  static constexpr Index kAhead = 16;

  bool holds(std::uint32_t slot) const { return slot - first_slot_ < count_; }
  double* sums_of(std::uint32_t slot) const { return sums_.data() + (slot - first_slot_) * size_; }

  [[gnu::always_inline]] void prefetch(std::uint32_t slot) const {
    if (!holds(slot)) return;
    for (Index at = 0; at < size_; at += 8) __builtin_prefetch(sums_of(slot) + at);
    __builtin_prefetch(sums_of(slot) + size_ - 1);
  }

  void look_ahead(Index event) {
    if (event < events_) prefetch(event_slots_[event % kAhead] = slots_.of_event(event));
  }

  const CountedLog& log_;
  const KeySlots& slots_;
  SumsLayout layout_;
  Index size_;  // of one key's sums
  std::uint32_t first_slot_;
  std::uint32_t count_;
  PagedArray<double> sums_;  // [count, size]
  Index events_ = log_.events.size();
  Index next_event_ = 0;
  std::array<std::uint32_t, kAhead> event_slots_{};  // of the next events, as a ring
  std::vector<std::uint32_t> row_slots_;
  std::vector<double> seen_;  // [rows of a step, size]
  std::vector<double> none_;
};

/// Some slots of one counter.
struct SlotRange {
  std::size_t counter;
  Index first;
  Index count;
};

/// Returns the slots for each walk through the log. Every counter has a range, even if it has no slots.
std::vector<std::vector<SlotRange>> plan_walks(const std::deque<KeySlots>& slots, const std::vector<Index>& slot_bytes,
                                               Index most_bytes) {
  std::vector<std::vector<SlotRange>> walks(1);
  Index room = most_bytes;
  for (std::size_t counter = 0; counter < slots.size(); ++counter) {
    Index done = 0;
    do {
      if (room < slot_bytes[counter] && !walks.back().empty()) {
        walks.emplace_back();
        room = most_bytes;
      }
      const Index count = std::min(slots[counter].size() - done, std::max<Index>(room / slot_bytes[counter], 1));
      walks.back().push_back({counter, done + 1, count});
      room -= count * slot_bytes[counter];
      done += count;
    } while (done < slots[counter].size());
  }
  return walks;
}

/// One walk through the logs. In each step, every range of slots first adds its events on one thread, in their order.
/// Then all threads turn the sums into the rows' numbers, which is most of the work.
class CounterWalk {
 public:
  CounterWalk(const EventStore& store, const Counting& counting, RowsInTime rows, const std::deque<KeySlots>& slots,
              const std::vector<SlotRange>& ranges, ThreadPool& pool)
      : counting_(counting), rows_(rows), ranges_(ranges), pool_(pool) {
    for (const auto& [counter, first, count] : ranges) {
      const CounterSpec& spec = counting.counters()[counter];
      sums_.emplace_back(spec, counting.log(spec.log), slots[counter], first, count);
    }
    for (const SlotRange& range : ranges) {
      const LogKind kind = counting.counters()[range.counter].log;
      if (of_whole_log_[kind] != nullptr) continue;
      const KeySlots& one = whole_log_slots_[kind].emplace(store, whole_log_, counting.log(kind), rows, 0, 1, pool);
      of_whole_log_[kind] = &sums_.emplace_back(whole_log_, counting.log(kind), one, 1, 1);
    }
  }

  /// `kept` has the numbers of the rows from `first_turn` on between walks, and is empty if there is only one.
  void run(Index first_turn, std::span<float> kept, const Counting::Sink* sink) {
    constexpr Index kRowsATask = 128;
    const Index width = counting_.width();
    std::vector<std::vector<float>> scratch(pool_.workers(), std::vector<float>(kRowsATask * width));
    for (Index first = first_turn; first < rows_.size(); first += kRowsAStep) {
      Interruption::check();
      const Index count = std::min(kRowsAStep, rows_.size() - first);
      pool_.run(std::ssize(sums_), [&](Index index, int) { sums_[index].advance(first, first + count); });
      pool_.run_ranges(count, kRowsATask, [&](Index begin, Index end, int worker) {
        float* numbers = kept.empty() ? scratch[worker].data() : &kept[(first + begin - first_turn) * width];
        describe(first, begin, end, numbers);
        if (sink != nullptr) (*sink)(first + begin, first + end, numbers);
      });
    }
  }

 private:
  /// `begin` and `end` count from the step's `first` row.
  void describe(Index first, Index begin, Index end, float* numbers) const {
    std::vector<float> usual;  // [rows, outcomes]
    for (const LogKind kind : {kMainLog, kEarlierLog}) {
      if (of_whole_log_[kind] == nullptr) continue;
      const std::size_t outcomes = counting_.log(kind).outcomes.size();
      usual.resize((end - begin) * outcomes);
      for (Index row = begin; row < end; ++row) {
        for (std::size_t outcome = 0; outcome < outcomes; ++outcome)
          usual[(row - begin) * outcomes + outcome] = SumsLayout::mean(of_whole_log_[kind]->seen_by(row), outcome);
      }
      for (std::size_t index = 0; index < ranges_.size(); ++index) {
        const std::size_t counter = ranges_[index].counter;
        if (counting_.counters()[counter].log != kind) continue;
        const RunningSums& sums = sums_[index];
        float* own = numbers + counting_.start_of(counter);
        const std::size_t width = counting_.start_of(counter + 1) - counting_.start_of(counter);
        for (Index row = begin; row < end; ++row) {
          sums.describe(row, rows_.time(first + row), usual.data() + (row - begin) * outcomes,
                        {own + (row - begin) * counting_.width(), width});
        }
      }
    }
  }

  const Counting& counting_;
  RowsInTime rows_;
  const std::vector<SlotRange>& ranges_;
  ThreadPool& pool_;
  const CounterSpec whole_log_{.half_lives = {HUGE_VAL}};  // It has no keys, so all events share one slot.
  std::array<std::optional<KeySlots>, 2> whole_log_slots_;
  std::deque<RunningSums> sums_;  // for each range, and then for each whole log
  std::array<const RunningSums*, 2> of_whole_log_{};
};

}  // namespace

Counting::Counting(const EventStore& store, RowsInTime rows, ThreadPool& pool)
    : store_(store), rows_(rows), pool_(pool), counters_(store.spec().counters) {
  for (const CounterSpec& counter : counters_) {
    const std::vector<EventOutcome>& outcomes = store.spec().logs[counter.log].outcomes;
    if (!logs_[counter.log]) logs_[counter.log].emplace(store, counter.log, outcomes, rows, pool);
    starts_.push_back(width() + counter_width(counter, std::ssize(outcomes)));
  }
}

Counting::Counting(const EventStore& store, CounterSpec counter, std::vector<EventOutcome> outcomes, RowsInTime rows,
                   ThreadPool& pool)
    : store_(store), rows_(rows), pool_(pool) {
  starts_.push_back(counter_width(counter, std::ssize(outcomes)));
  counters_.push_back(std::move(counter));
  logs_[kMainLog].emplace(store, kMainLog, std::move(outcomes), rows, pool);
}

void Counting::run(Index first_turn, const Sink& sink, std::optional<Index> most_bytes) const {
  if (first_turn == rows_.size()) return;
  const Index events = store_.log(kMainLog).size() + store_.log(kEarlierLog).size();
  const Index bytes = most_bytes.value_or(std::max<Index>(16 * events, 64 << 20));
  std::deque<KeySlots> slots;
  std::vector<Index> slot_bytes;
  for (const CounterSpec& counter : counters_) {
    const CountedLog& own = log(counter.log);
    slot_bytes.push_back(SumsLayout(counter, std::ssize(own.outcomes)).size() * Index{sizeof(double)});
    // A slot for every combination saves listing the keys, but most of those slots may stay empty.
    const Index affordable = std::min(bytes, 10 * own.events.size()) / slot_bytes.back();
    slots.emplace_back(store_, counter, own, rows_, first_turn, affordable, pool_);
  }
  const std::vector<std::vector<SlotRange>> walks = plan_walks(slots, slot_bytes, bytes);
  const PagedArray<float> kept(walks.size() > 1 ? (rows_.size() - first_turn) * width() : 0,
                               store_.pages_for(rows_.size()));
  for (const std::vector<SlotRange>& ranges : walks)
    CounterWalk(store_, *this, rows_, slots, ranges, pool_)
        .run(first_turn, kept, &ranges == &walks.back() ? &sink : nullptr);
}

}  // namespace din
