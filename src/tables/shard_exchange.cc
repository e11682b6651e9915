#include "tables/shard_exchange.h"

#include <algorithm>
#include <numeric>

#include "dist/team.h"

namespace din {

ShardExchange::SortedKeys::SortedKeys(const std::byte* base, Index keys, const std::optional<Shards>& shards) {
  ScratchAllocator allocator(reinterpret_cast<std::uintptr_t>(base), 1);
  groups = {allocator.take<std::int32_t>(1), allocator.take<std::uint32_t>(keys + 1),
            allocator.take<std::int32_t>(keys + 1), allocator.take<std::int32_t>(keys + 1)};
  counts = shards ? allocator.take<std::int32_t>(shards->ranks) : groups.count;
  if (shards) places = allocator.take<std::uint32_t>(keys);
  bytes = allocator.used();
}

ShardExchange::ShardExchange(const TableMemory::Store& store, Index bank_rows, Index parts, Backends backends)
    : store_(store),
      bank_rows_(bank_rows),
      key_space_(store.shards ? store.shards->key_space() : bank_rows),
      parts_(parts),
      backends_(backends),
      eager_(backends.compute),
      drain_(backends.are_one() ? nullptr : backends.compute.make_drain(count_bytes())),
      outgoing_(backends.team.size()),
      incoming_(backends.team.size()) {}

bool ShardExchange::reserve(Index keys) {
  if (sorted_.bytes() > 0 && keys <= capacity_) return false;
  const Index rows = std::min(keys, bank_rows_);
  sorted_ = {};
  sorted_ = Buffer(backends_.compute, SortedKeys(nullptr, keys, store_.shards).bytes);
  distinct_ = {};
  distinct_ = Buffer(backends_.compute, float_bytes(rows * store_.rows.width));
  reserve_pile(rows * std::max<Index>(parts_, 1) * (store_.shards ? 1 : backends_.team.size()));
  capacity_ = keys;
  return true;
}

void ShardExchange::reserve_pile(Index rows) {
  if (float_bytes(rows) <= inbox_keys_.bytes()) return;
  for (const auto& [buffer, words] : {std::pair(&inbox_keys_, Index{1}), std::pair(&inbox_, store_.rows.width)}) {
    Buffer larger(backends_.compute, float_bytes((rows + rows / 8) * words));
    if (received_ > 0) backends_.compute.copy(larger.as<void>(), buffer->as<void>(), float_bytes(received_ * words));
    *buffer = std::move(larger);
  }
}

RowAccess ShardExchange::access(const std::uint32_t* batch_keys, Index keys) const {
  if (!store_.shards) return {store_.rows, batch_keys, nullptr};
  return {{distinct_.as<float>(), std::min(keys, bank_rows_), 0, store_.rows.width}, sorted(keys).places, nullptr};
}

SumRowGradients ShardExchange::summing(const Input& gradients) const {
  const KeyGroups groups = sorted(gradients.rows).groups;
  return {
      groups, gradients, {distinct_.as<float>(), std::min(gradients.rows, bank_rows_), gradients.width, groups.count}};
}

void ShardExchange::record_sort(Recorder& recorder, const std::uint32_t* batch_keys, Index keys) const {
  const SortedKeys result = sorted(keys);
  const auto key_space = static_cast<std::uint32_t>(key_space_);
  if (store_.shards) {
    auto* renumbered = recorder.temporary<std::uint32_t>(keys);
    recorder.launch(RenumberKeys{*store_.shards, static_cast<std::uint32_t>(bank_rows_), batch_keys, keys, renumbered});
    recorder.launch(GroupKeys{renumbered, keys, key_space, result.groups});
    recorder.launch(LocateKeys{*store_.shards, renumbered, keys, result.groups, result.places, result.counts});
  } else {
    recorder.launch(GroupKeys{batch_keys, keys, key_space, result.groups});
  }
  recorder.end_stage();
}

void ShardExchange::request_counts(Index keys) {
  const SortedKeys result = sorted(keys);
  distinct_keys_ = result.groups.rows;
  counts_ = result.counts;
  if (drain_) drain_->fetch(counts_, count_bytes());
}

void ShardExchange::await_counts() {
  const std::int32_t* counts = drain_ ? reinterpret_cast<const std::int32_t*>(drain_->next()) : counts_;
  for (std::size_t rank = 0; rank < outgoing_.size(); ++rank) outgoing_[rank] = counts[store_.shards ? rank : 0];
}

void ShardExchange::add_transfers(void* own, const Buffer& inboxes, Index words, bool back, Transfers& transfers) {
  auto* here = static_cast<float*>(own);
  float* there = inboxes.as<float>() + received_ * words;
  for (int peer = 0; peer < backends_.team.size(); ++peer) {
    transfers.push_back({peer, !back, here, float_bytes(outgoing_[peer] * words)});
    transfers.push_back({peer, back, there, float_bytes(incoming_[peer] * words)});
    if (store_.shards) here += outgoing_[peer] * words;
    there += incoming_[peer] * words;
    if (peer != backends_.team.rank()) bytes_sent_ += float_bytes((back ? incoming_ : outgoing_)[peer] * words);
  }
}

void ShardExchange::fetch(const Index* step, const float* average_scale) {
  const Index wanted = std::accumulate(incoming_.begin(), incoming_.end(), Index{0});
  reserve_pile(received_ + wanted);
  if (!store_.shards) return;
  const Index width = store_.rows.width;
  Transfers requests;
  add_transfers(distinct_keys_, inbox_keys_, 1, false, requests);
  backends_.link->exchange(requests);
  // The rows wait where their gradients will arrive.
  const GatherRows gather{store_.rows,
                          step,
                          inbox_keys_.as<std::uint32_t>() + received_,
                          {inbox_.as<float>() + received_ * width, wanted, width},
                          average_scale};
  if (wanted > 0) eager_.run([&](Recorder& recorder) { recorder.launch(gather); });
  Transfers replies;
  add_transfers(distinct_.as<void>(), inbox_, width, true, replies);
  backends_.link->exchange(replies);
}

void ShardExchange::deliver(Transfers& transfers) {
  if (parts_ == 0) return;
  if (!store_.shards) add_transfers(distinct_keys_, inbox_keys_, 1, false, transfers);
  add_transfers(distinct_.as<void>(), inbox_, store_.rows.width, false, transfers);
  received_ = std::accumulate(incoming_.begin(), incoming_.end(), received_);
}

ShardExchange::Inbox ShardExchange::inbox(bool most) const {
  const Index rows = most ? static_cast<Index>(inbox_keys_.bytes() / sizeof(std::uint32_t)) : received_;
  return {inbox_keys_.as<std::uint32_t>(), {inbox_.as<float>(), rows, store_.rows.width}, key_space_};
}

}  // namespace din
