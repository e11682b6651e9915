#pragma once

#include <map>
#include <memory>
#include <vector>

#include "batch/batch_runner.h"
#include "config/config.h"
#include "layers/loss.h"
#include "train/losses.h"
#include "train/training_state.h"

namespace din {

/// Takes training steps on some weights. A step is a list of stages: gather the batch's rows, run the graph forward and
/// backward, sum the gradients of each distinct row, exchange, clip, update.
///
/// On one rank, and without micro-batches, all that is one recording. Otherwise the recording ends before the exchange,
/// and runs once for each part of the step.
class Stepper {
 public:
  /// `draws` and `maps` are those of every step's batch.
  Stepper(const Config& config, const TrainingDraws& draws, const RowMaps& maps, TrainingState& state, ThreadPool& pool,
          const Dataset* resident_rows = nullptr);

  /// For one part of a step.
  void reserve(const Extents& extents);
  const DeviceShare& device_share() const { return device_keys_.share(); }
  std::size_t arena_bytes() const { return runner_.arena_bytes(); }

  /// Queues this rank's share of the next step, without waiting for it.
  void step(const BatchRows& source, const Rates& rates);
  /// Must come between a step and any other use of the weights.
  void settle() { runner_.settle(); }

  const LossList& loss_list() const { return loss_list_; }
  /// Of all ranks, since start_losses(). Waits for the queued steps.
  Losses losses() const;
  void start_losses(const Losses& so_far = {});
  /// By this rank to the others, in the mean over the steps.
  double bytes_sent_a_step();

 private:
  struct RowGradients {
    Place count;
    Place rows;
    Place sums;
    Index capacity;
    RowAccess access;
  };
  using GradientsByStore = std::map<std::size_t, RowGradients>;

  void record(Recorder& recorder, const PlacedBatch& batch);
  static RowGradients sum_row_gradients(Recorder& recorder, const ShardExchange::Inbox& inbox, const RowAccess& access);
  const float* clip(Recorder& recorder, const std::vector<Input>& gradients, Index unsharded) const;
  void record_update(Recorder& recorder, const GradientsByStore& of_stores, const Buffer& dense,
                     const BatchHeader* header) const;

  void run_part(const BatchRows& part, const BatchHeader& header, bool is_first);
  void record_merge_and_update(Recorder& recorder, bool only_sizes);

  const Buffer& step_gradients() const { return parts_ > 1 ? accumulated_ : gradients_; }

  Weights& weights_;
  const OptimizerState& optimizer_;
  Backends backends_;
  UpdateRule rule_;
  float clip_norm_;
  Index parts_;  // 0: the step is one recording
  bool shares_statistics_;
  Precision precision_;
  Buffer gradients_;
  Buffer accumulated_;
  LossList loss_list_;
  Buffer tally_;  // a LossTally for each of that list's entries
  DeviceKeys device_keys_;
  BatchRunner runner_;
  EagerRunner eager_;
  Index steps_ = 0;
};

}  // namespace din
