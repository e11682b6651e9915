#pragma once

#include <functional>
#include <map>
#include <memory>

#include "batch/batch_pass.h"
#include "batch/device_keys.h"
#include "tables/shard_exchange.h"

namespace din {

class Retriever;

/// Runs one kind of step over batches of any size. It records the step once for each bucket of extents, and all
/// buckets share one arena and one feed. Once it has met a batch's bucket, running the batch takes no new device
/// memory.
class BatchRunner {
 public:
  using StepScript = std::function<void(Recorder&, const PlacedBatch&)>;

  /// `backends` are those of the weights, or others that share their memory.
  /// With `parts`, each batch is one of so many micro-batches, whose table gradients go into inboxes.
  /// With `device_keys`, which must outlive the runner, the device writes its share of each batch.
  BatchRunner(const Weights& weights, Backends backends, Mode mode, ThreadPool& pool, StepScript script,
              Index parts = 0, const DeviceKeys* device_keys = nullptr)
      : BatchRunner(weights.network(), weights, backends, mode, pool, std::move(script), parts, device_keys) {}
  /// For another network over the same tables.
  BatchRunner(const Network& network, const Weights& weights, Backends backends, Mode mode, ThreadPool& pool,
              StepScript script, Index parts = 0, const DeviceKeys* device_keys = nullptr);
  ~BatchRunner();

  /// Makes room for batches up to `extents` at once, rather than bit by bit.
  void reserve(const Extents& extents) { make_room(BatchLayout(network_, mode_, extents, device_share())); }
  /// Queues one step. It may still be running on return, but no longer needs `source`. All ranks call it together.
  void run(const BatchRows& source, const BatchHeader& header);
  /// Waits until the tables in the host's memory have the results of every step.
  void settle();
  /// Call this when an address that the script uses has changed.
  void forget_steps() { steps_.clear(); }

  /// By store, for those that are sharded or have an inbox.
  std::map<std::size_t, ShardExchange>& traffic() { return traffic_; }
  /// The latest batch's, on the back end.
  const BatchHeader* header() const { return reinterpret_cast<const BatchHeader*>(feed_->address()); }
  const BatchPlan& plan() const { return plan_; }
  std::size_t arena_bytes() const { return arena_.bytes(); }

 private:
  struct Step {
    BatchLayout layout;
    Launch sort;  // only if there is traffic
    Launch launch;
    Index last_use;
  };

  /// With traffic, the keys are drawn and sorted in a recording of their own, so that the host can learn their counts
  /// while the rest runs. Without, a step is one recording.
  struct Plans {
    Plan sort;
    Plan rest;
  };

  /// The plans refer to `layout`.
  Plans make_room(const BatchLayout& layout);
  const Step& step_for(const Extents& extents);

  DeviceShare device_share() const { return device_keys_ != nullptr ? device_keys_->share() : DeviceShare(); }
  void start_traffic();
  PlacedBatch place(Recorder& recorder, const BatchLayout& layout) const;

  const std::vector<TableMemory::Store>& stores_;
  const Network& network_;
  Backend& backend_;
  Team& team_;
  Mode mode_;
  ThreadPool& pool_;
  StepScript script_;
  const DeviceKeys* device_keys_;
  BatchPlan plan_{network_, device_share()};
  Buffer arena_;
  std::unique_ptr<Feed> feed_;
  std::size_t feed_bytes_ = 0;
  std::map<std::size_t, HostRowCache> exchanges_;  // by store, for those apart from the device
  std::map<std::size_t, ShardExchange> traffic_;
  std::map<Extents, Step> steps_;
  Index uses_ = 0;
  std::map<Index, std::unique_ptr<Retriever>> retrievers_;  // by history
};

}  // namespace din
