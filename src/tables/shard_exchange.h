#pragma once

#include "tables/host_row_cache.h"
#include "tables/memory.h"

namespace din {

/// Moves one bank's rows where a step has several parts: the shares of other ranks, or micro-batches.
///
/// The device sorts a part's keys before the part runs, and hands the host only the number of distinct rows for each
/// rank, which are the sizes of the transfers. The rows' gradients go into an inbox on each rank that stores them, by
/// part and then by rank, and the step's update merges the inbox in that order. Of a sharded bank, a part first fetches
/// its distinct rows from their owners.
class ShardExchange {
 public:
  /// `parts` is how many micro-batches a step has, or 0 if no gradients flow.
  ShardExchange(const TableMemory::Store& store, Index bank_rows, Index parts, Backends backends);

  /// Makes room for batches of so many keys. True if addresses have changed.
  bool reserve(Index keys);
  /// For the recording of a part: where it finds its rows, and the kernel that sums their `gradients` [K, W].
  RowAccess access(const std::uint32_t* batch_keys, Index keys) const;
  SumRowGradients summing(const Input& gradients) const;

  /// Records the sorting of a part's keys, which must run before the part.
  void record_sort(Recorder& recorder, const std::uint32_t* batch_keys, Index keys) const;

  /// Once the sorting of so many keys is queued, sends its counts on their way to the host.
  void request_counts(Index keys);
  /// Waits for them, but not for any work that was queued since, and so learns outgoing().
  void await_counts();
  /// Returns whether a part needs fetch() before it can run.
  bool fetches() const { return store_.shards.has_value(); }
  /// By rank: the rows that this rank's part has to do with there, and those that its part has to do with here.
  const std::vector<Index>& outgoing() const { return outgoing_; }
  std::vector<Index>& incoming() { return incoming_; }
  /// Once both are known. `step` and `average_scale` are as in GatherRows.
  void fetch(const Index* step, const float* average_scale);
  /// After the part is queued: adds the transfers that take its gradients to the inboxes.
  void deliver(Transfers& transfers);

  struct Inbox {
    const std::uint32_t* keys;
    Input gradients;
    Index key_space;
  };
  /// With `most`, as large as it has room for.
  Inbox inbox(bool most) const;
  void clear_pile() { received_ = 0; }
  /// To other ranks, so far.
  std::size_t bytes_sent() const { return bytes_sent_; }

 private:
  /// What the sorting leaves on the device.
  struct SortedKeys {
    SortedKeys(const std::byte* base, Index keys, const std::optional<Shards>& shards);

    KeyGroups groups;
    std::uint32_t* places = nullptr;  // of a sharded bank; see LocateKeys
    std::int32_t* counts;             // of the distinct rows: by rank if the bank is sharded, and otherwise one
    std::size_t bytes;
  };

  SortedKeys sorted(Index keys) const { return {sorted_.as<std::byte>(), keys, store_.shards}; }
  std::size_t count_bytes() const { return sizeof(std::int32_t) * (store_.shards ? store_.shards->ranks : 1); }
  void reserve_pile(Index rows);
  /// Adds the transfers of this part's distinct rows, each `words` wide, from `own` to the end of `inboxes`, or back.
  void add_transfers(void* own, const Buffer& inboxes, Index words, bool back, Transfers& transfers);

  const TableMemory::Store& store_;
  Index bank_rows_;
  Index key_space_;
  Index parts_;
  Backends backends_;
  EagerRunner eager_;
  Index capacity_ = 0;
  Buffer sorted_;
  std::unique_ptr<Drain> drain_;            // null if the counts lie in the host's memory anyway
  const std::int32_t* counts_ = nullptr;    // of the latest part, on the device
  std::uint32_t* distinct_keys_ = nullptr;  // of the latest part, on the device
  Buffer distinct_;                         // [U, W]: first the fetched rows, then their gradients
  std::vector<Index> outgoing_;
  std::vector<Index> incoming_;
  Buffer inbox_keys_;
  Buffer inbox_;
  Index received_ = 0;
  std::size_t bytes_sent_ = 0;
};

}  // namespace din
