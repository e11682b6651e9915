#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "core/recorder.h"
#include "core/thread_pool.h"
#include "tables/rows.h"

namespace din {

/// Rows as a step's kernels reach them.
struct RowAccess {
  TableRows table;
  const std::uint32_t* keys;           // [K]: for each key of the batch, the one that `table` knows it by
  const std::uint32_t* distinct_keys;  // the same for the bank's distinct keys, or null if it knows them as they are
};

/// Brings each batch's distinct rows of a store in the host's memory to the device and, in training, back.
///
/// On the device they are a small table of their own, on which the usual kernels run, so placement changes no bit.
/// The host copies out the rows of step t + 1 while step t computes, and has then taken back those of step t - 1.
/// A row that both t and t + 1 name would be stale; the device takes it from the results of step t instead.
class HostRowCache {
 public:
  /// `store` lies in a bank of `bank_rows`. Unless it `writes_back`, only what a gather reads is sent.
  HostRowCache(const TableRows& store, Index bank_rows, bool writes_back, Backends backends, ThreadPool& pool);

  /// Makes room for batches of so many keys. True if addresses have changed.
  bool reserve(Index keys);
  /// Records the start of a step.
  RowAccess record(Recorder& recorder, Index keys) const;

  /// Before a step is queued, with the bank's keys in the host's memory.
  void send(const std::uint32_t* keys, Index count);
  /// After it is queued.
  void fetch();
  /// Waits until the store has the results of every step.
  void settle();

 private:
  /// What travels to the device. The rows come last, so that only those in use are sent.
  struct StagedRows {
    StagedRows(const std::byte* base, Index key_count, Index row_capacity, Index stride);

    std::int32_t* count;
    std::uint32_t* keys;
    std::uint32_t* distinct_keys;
    std::int32_t* earlier;  // see RefreshRows
    float* rows;
    std::size_t bytes;
  };

  StagedRows staged_at(const std::byte* base, Index keys) const;
  KeyGroups group(const std::uint32_t* keys, Index count);
  void find_earlier(const std::vector<std::uint32_t>& rows, std::int32_t* earlier) const;
  void take_back_oldest();

  TableRows store_;
  TableRows sent_;  // the format on the device
  Index bank_rows_;
  bool writes_back_;
  Backends backends_;
  ThreadPool& pool_;
  Index capacity_ = 0;
  std::unique_ptr<Feed> feed_;
  std::unique_ptr<Drain> drain_;
  std::deque<std::vector<std::uint32_t>> away_;  // the keys of each step whose results are still to come, oldest first
  const float* latest_rows_ = nullptr;           // on the device
  std::vector<std::int32_t> groups_;
  std::vector<std::byte> scratch_;
};

}  // namespace din
