#include "tables/host_row_cache.h"

#include <algorithm>
#include <cstring>

namespace din {
namespace {

constexpr std::uint32_t kElsewhere = ~0U;

/// Calls `copy(index, row)` for the row of each of `keys`, on all threads.
template <class Copy>
void for_store_rows(const TableRows& store, const std::vector<std::uint32_t>& keys, ThreadPool& pool,
                    const Copy& copy) {
  pool.run_ranges(std::ssize(keys), 256, [&](Index begin, Index end, int) {
    for (Index at = begin; at < end; ++at) {
      __builtin_prefetch(store.of_key(keys[std::min(at + 8, end - 1)]));
      copy(at, store.of_key(keys[at]));
    }
  });
}

}  // namespace

HostRowCache::StagedRows::StagedRows(const std::byte* base, Index key_count, Index row_capacity, Index stride) {
  ScratchAllocator allocator(reinterpret_cast<std::uintptr_t>(base), 1);
  count = allocator.take<std::int32_t>(1);
  keys = allocator.take<std::uint32_t>(key_count);
  distinct_keys = allocator.take<std::uint32_t>(key_count);
  earlier = allocator.take<std::int32_t>(row_capacity);
  rows = allocator.take<float>(row_capacity * stride);
  bytes = allocator.used();
}

HostRowCache::HostRowCache(const TableRows& store, Index bank_rows, bool writes_back, Backends backends,
                           ThreadPool& pool)
    : store_(store), sent_(store), bank_rows_(bank_rows), writes_back_(writes_back), backends_(backends), pool_(pool) {
  sent_.first_key = 0;
  if (writes_back) return;
  sent_.penalised = false;
  sent_.state_floats = 0;
}

HostRowCache::StagedRows HostRowCache::staged_at(const std::byte* base, Index keys) const {
  return {base, keys, std::min(keys, store_.rows), sent_.stride()};
}

bool HostRowCache::reserve(Index keys) {
  if (feed_ && keys <= capacity_) return false;
  settle();
  drain_.reset();
  feed_.reset();
  feed_ = backends_.compute.make_feed(staged_at(nullptr, keys).bytes);
  if (writes_back_) drain_ = backends_.compute.make_drain(float_bytes(std::min(keys, store_.rows) * sent_.stride()));
  capacity_ = keys;
  return true;
}

RowAccess HostRowCache::record(Recorder& recorder, Index keys) const {
  const StagedRows staged = staged_at(feed_->address(), keys);
  TableRows table = sent_;
  table.data = staged.rows;
  table.rows = std::min(keys, store_.rows);
  if (writes_back_) {
    recorder.launch(
        RefreshRows{{reinterpret_cast<std::uint32_t*>(table.data), table.rows, table.stride(), staged.count},
                    staged.earlier,
                    reinterpret_cast<const std::uint32_t*>(drain_->address())});
  }
  return {table, staged.keys, staged.distinct_keys};
}

KeyGroups HostRowCache::group(const std::uint32_t* keys, Index count) {
  groups_.resize(3 * (count + 1) + 1);
  std::int32_t* words = groups_.data();
  const KeyGroups groups{&groups_.back(), reinterpret_cast<std::uint32_t*>(words), words + count + 1,
                         words + 2 * (count + 1)};
  run_on_host(backends_.host, GroupKeys{keys, count, static_cast<std::uint32_t>(bank_rows_), groups}, scratch_);
  return groups;
}

void HostRowCache::find_earlier(const std::vector<std::uint32_t>& rows, std::int32_t* earlier) const {
  std::fill_n(earlier, rows.size(), RefreshRows::kFresh);
  if (away_.empty()) return;
  const std::vector<std::uint32_t>& before = away_.back();
  std::size_t other = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    while (other < before.size() && before[other] < rows[at]) ++other;
    if (other < before.size() && before[other] == rows[at]) earlier[at] = static_cast<std::int32_t>(other);
  }
}

void HostRowCache::send(const std::uint32_t* keys, Index count) {
  const KeyGroups groups = group(keys, count);
  std::byte* base = feed_->next();
  const StagedRows staged = staged_at(base, count);
  std::fill_n(staged.keys, count, kElsewhere);
  std::vector<std::uint32_t> rows;
  for (Index distinct = 0; distinct < *groups.count; ++distinct) {
    const bool ours = store_.holds(groups.rows[distinct]);
    const std::uint32_t place = staged.distinct_keys[distinct] = ours ? rows.size() : kElsewhere;
    if (!ours) continue;
    rows.push_back(groups.rows[distinct]);
    for (Index at = groups.starts[distinct]; at < groups.starts[distinct + 1]; ++at)
      staged.keys[groups.order[at]] = place;
  }
  *staged.count = static_cast<std::int32_t>(rows.size());

  if (away_.size() > 1) take_back_oldest();
  find_earlier(rows, staged.earlier);
  const Index stride = sent_.stride();
  for_store_rows(store_, rows, pool_,
                 [&](Index at, const float* row) { std::memcpy(staged.rows + at * stride, row, float_bytes(stride)); });
  feed_->send(reinterpret_cast<std::byte*>(staged.rows + std::ssize(rows) * stride) - base);
  latest_rows_ = staged_at(feed_->address(), count).rows;
  if (writes_back_) away_.push_back(std::move(rows));
}

void HostRowCache::fetch() {
  if (writes_back_) drain_->fetch(latest_rows_, float_bytes(std::ssize(away_.back()) * sent_.stride()));
}

void HostRowCache::take_back_oldest() {
  const auto* results = reinterpret_cast<const float*>(drain_->next());
  const Index stride = sent_.stride();
  for_store_rows(store_, away_.front(), pool_,
                 [&](Index at, float* row) { std::memcpy(row, results + at * stride, float_bytes(stride)); });
  away_.pop_front();
}

void HostRowCache::settle() {
  while (!away_.empty()) take_back_oldest();
}

}  // namespace din
