#pragma once

#include "tables/exchange.h"
#include "tables/memory.h"

namespace din {

/// Moves one bank's rows where a step has several parts: the shares of other ranks, or micro-batches.
///
/// A part's distinct rows are known on the host, which so knows every size without waiting for the device. Their
/// gradients go onto a pile on each rank that stores them, by part and then by rank, and the step's update merges the
/// pile in that order. Of a sharded bank, a part first fetches its distinct rows from their owners.
class RowTraffic {
 public:
  /// `parts` is how many micro-batches a step has, or 0 if no gradients flow.
  RowTraffic(const TableMemory::Store& store, Index bank_rows, Index parts, Backends backends);

  /// Makes room for batches of so many keys. True if addresses have changed.
  bool reserve(Index keys);
  /// For the recording of a part: where it finds its rows, and the kernel that sums their `gradients` [K, W].
  RowAccess access(const std::uint32_t* batch_keys, Index keys) const;
  SumRowGradients summing(const Input& gradients) const;

  /// Before a part is queued, with the bank's keys in the host's memory, which it may change.
  void plan(std::uint32_t* keys, Index count);
  /// By rank: the rows that this rank's part has to do with there, and those that its part has to do with here.
  const std::vector<Index>& outgoing() const { return outgoing_; }
  std::vector<Index>& incoming() { return incoming_; }
  /// Once both are known. `step` and `average_scale` are as in GatherRows.
  void fetch(const Index* step, const float* average_scale);
  /// After the part is queued: adds the transfers that take its gradients to the piles.
  void deliver(Transfers& transfers);

  struct Pile {
    const std::uint32_t* keys;
    Input gradients;
    Index key_space;
  };
  /// With `most`, as large as it has room for.
  Pile pile(bool most) const;
  void clear_pile() { piled_ = 0; }
  /// To other ranks, so far.
  std::size_t bytes_sent() const { return bytes_sent_; }

 private:
  struct Parcel {
    Parcel(const std::byte* base, Index keys, bool has_places);

    KeyGroups groups;
    std::uint32_t* places;  // [K]: each key's among the distinct rows
    std::size_t bytes;
  };

  void reserve_pile(Index rows);
  /// Adds the transfers of this part's distinct rows, each `words` wide, from `own` to the end of `piles`, or back.
  void add_transfers(void* own, const Buffer& piles, Index words, bool back, Transfers& transfers);

  const TableMemory::Store& store_;
  Index bank_rows_;
  Index key_space_;
  Index parts_;
  Backends backends_;
  Workbench workbench_;
  Index capacity_ = 0;
  std::unique_ptr<Feed> feed_;
  std::uint32_t* distinct_keys_ = nullptr;  // of the latest part, on the device
  Buffer distinct_;                         // [U, W]: first the fetched rows, then their gradients
  std::vector<Index> outgoing_;
  std::vector<Index> incoming_;
  Buffer pile_keys_;
  Buffer pile_;
  Index piled_ = 0;
  std::size_t bytes_sent_ = 0;
  std::vector<std::byte> scratch_;
};

}  // namespace din
