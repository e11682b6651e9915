#pragma once

#include <functional>
#include <map>
#include <memory>

#include "models/batch_pass.h"

namespace din {

/// Runs one kind of step over batches of any size. It records the step once for each bucket of extents, and all
/// buckets share one arena and one feed. Once it has met a batch's bucket, running the batch takes no new device
/// memory.
class BatchRunner {
 public:
  using StepScript = std::function<void(Recorder&, const PlacedBatch&)>;

  BatchRunner(const Weights& weights, Mode mode, ThreadPool& pool, StepScript script)
      : network_(weights.network()),
        backend_(weights.backend()),
        mode_(mode),
        pool_(pool),
        script_(std::move(script)) {}

  /// Makes room for batches up to `extents` at once, rather than bit by bit.
  void reserve(const Extents& extents) { make_room(BatchLayout(network_, mode_, extents)); }
  /// Queues one step. It may still be running on return, but no longer needs `source`.
  void run(const BatchRows& source, const BatchHeader& header);
  /// Call this when an address that the script uses has changed.
  void forget_steps() { steps_.clear(); }

  std::size_t arena_bytes() const { return arena_.bytes(); }

 private:
  struct Step {
    BatchLayout layout;
    Launch launch;
  };

  /// The plan refers to `layout`.
  Plan make_room(const BatchLayout& layout);
  const Step& step_for(const Extents& extents);

  const Network& network_;
  Backend& backend_;
  Mode mode_;
  ThreadPool& pool_;
  StepScript script_;
  Buffer arena_;
  std::unique_ptr<Feed> feed_;
  std::size_t feed_bytes_ = 0;
  std::map<Extents, Step> steps_;
};

}  // namespace din
