#include "tables/traffic.h"

#include <algorithm>
#include <numeric>

#include "dist/team.h"

namespace din {

RowTraffic::Parcel::Parcel(const std::byte* base, Index keys, bool has_places) {
  Carver carver(reinterpret_cast<std::uintptr_t>(base), 1);
  groups = {carver.take<std::int32_t>(1), carver.take<std::uint32_t>(keys + 1), carver.take<std::int32_t>(keys + 1),
            carver.take<std::int32_t>(keys + 1)};
  places = carver.take<std::uint32_t>(has_places ? keys : 0);
  bytes = carver.used();
}

RowTraffic::RowTraffic(const TableMemory::Store& store, Index bank_rows, Index parts, Backends backends)
    : store_(store),
      bank_rows_(bank_rows),
      key_space_(store.shards ? Index{store.shards->ranks} * store.shards->rows : bank_rows),
      parts_(parts),
      backends_(backends),
      workbench_(backends.compute),
      outgoing_(backends.team.size()),
      incoming_(backends.team.size()) {}

bool RowTraffic::reserve(Index keys) {
  if (feed_ && keys <= capacity_) return false;
  const Index rows = std::min(keys, bank_rows_);
  feed_.reset();
  feed_ = backends_.compute.make_feed(Parcel(nullptr, keys, store_.shards.has_value()).bytes);
  distinct_ = {};
  distinct_ = Buffer(backends_.compute, float_bytes(rows * store_.rows.width));
  reserve_pile(rows * std::max<Index>(parts_, 1) * (store_.shards ? 1 : backends_.team.size()));
  capacity_ = keys;
  return true;
}

void RowTraffic::reserve_pile(Index rows) {
  if (float_bytes(rows) <= pile_keys_.bytes()) return;
  for (const auto& [buffer, words] : {std::pair(&pile_keys_, Index{1}), std::pair(&pile_, store_.rows.width)}) {
    Buffer larger(backends_.compute, float_bytes((rows + rows / 8) * words));
    if (piled_ > 0) backends_.compute.copy(larger.as<void>(), buffer->as<void>(), float_bytes(piled_ * words));
    *buffer = std::move(larger);
  }
}

RowAccess RowTraffic::access(const std::uint32_t* batch_keys, Index keys) const {
  if (!store_.shards) return {store_.rows, batch_keys, nullptr};
  return {{distinct_.as<float>(), std::min(keys, bank_rows_), 0, store_.rows.width},
          Parcel(feed_->address(), keys, true).places,
          nullptr};
}

SumRowGradients RowTraffic::summing(const Input& gradients) const {
  const KeyGroups groups = Parcel(feed_->address(), gradients.rows, false).groups;
  return {
      groups, gradients, {distinct_.as<float>(), std::min(gradients.rows, bank_rows_), gradients.width, groups.count}};
}

void RowTraffic::plan(std::uint32_t* keys, Index count) {
  const std::optional<Shards>& shards = store_.shards;
  for (std::uint32_t* key = keys; shards && key < keys + count; ++key)
    *key = *key < bank_rows_ ? shards->renumbered(*key) : static_cast<std::uint32_t>(key_space_);
  const Parcel parcel(feed_->next(), count, shards.has_value());
  const KeyGroups& groups = parcel.groups;
  run_on_host(backends_.host, GroupKeys{keys, count, static_cast<std::uint32_t>(key_space_), groups}, scratch_);
  std::fill(outgoing_.begin(), outgoing_.end(), shards ? 0 : *groups.count);
  if (shards) std::fill_n(parcel.places, count, ~0U);
  for (std::int32_t row = 0; shards && row < *groups.count; ++row) {
    ++outgoing_[groups.rows[row] / shards->rows];
    for (Index at = groups.starts[row]; at < groups.starts[row + 1]; ++at) parcel.places[groups.order[at]] = row;
  }
  feed_->send(parcel.bytes);
  distinct_keys_ = Parcel(feed_->address(), count, false).groups.rows;
}

void RowTraffic::add_transfers(void* own, const Buffer& piles, Index words, bool back, Transfers& transfers) {
  auto* here = static_cast<float*>(own);
  float* there = piles.as<float>() + piled_ * words;
  for (int peer = 0; peer < backends_.team.size(); ++peer) {
    transfers.push_back({peer, !back, here, float_bytes(outgoing_[peer] * words)});
    transfers.push_back({peer, back, there, float_bytes(incoming_[peer] * words)});
    if (store_.shards) here += outgoing_[peer] * words;
    there += incoming_[peer] * words;
    if (peer != backends_.team.rank()) bytes_sent_ += float_bytes((back ? incoming_ : outgoing_)[peer] * words);
  }
}

void RowTraffic::fetch(const Index* step, const float* average_scale) {
  const Index wanted = std::accumulate(incoming_.begin(), incoming_.end(), Index{0});
  reserve_pile(piled_ + wanted);
  if (!store_.shards) return;
  const Index width = store_.rows.width;
  Transfers requests;
  add_transfers(distinct_keys_, pile_keys_, 1, false, requests);
  backends_.link->exchange(requests);
  // The rows wait where their gradients will arrive.
  const GatherRows gather{store_.rows,
                          step,
                          pile_keys_.as<std::uint32_t>() + piled_,
                          {pile_.as<float>() + piled_ * width, wanted, width},
                          average_scale};
  if (wanted > 0) workbench_.run([&](Recorder& recorder) { recorder.launch(gather); });
  Transfers replies;
  add_transfers(distinct_.as<void>(), pile_, width, true, replies);
  backends_.link->exchange(replies);
}

void RowTraffic::deliver(Transfers& transfers) {
  if (parts_ == 0) return;
  if (!store_.shards) add_transfers(distinct_keys_, pile_keys_, 1, false, transfers);
  add_transfers(distinct_.as<void>(), pile_, store_.rows.width, false, transfers);
  piled_ = std::accumulate(incoming_.begin(), incoming_.end(), piled_);
}

RowTraffic::Pile RowTraffic::pile(bool most) const {
  const Index rows = most ? static_cast<Index>(pile_keys_.bytes() / sizeof(std::uint32_t)) : piled_;
  return {pile_keys_.as<std::uint32_t>(), {pile_.as<float>(), rows, store_.rows.width}, key_space_};
}

}  // namespace din
