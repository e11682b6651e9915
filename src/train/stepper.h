#pragma once

#include <algorithm>
#include <vector>

#include "core/schedule.h"
#include "layers/loss.h"
#include "models/batch_runner.h"

namespace din {

struct Losses {
  LossTally click;
  LossTally auxiliary;  // before its weight, and summed over the histories

  double mean_click() const { return click.sum / static_cast<double>(click.rows); }
  double mean_auxiliary() const { return auxiliary.sum / static_cast<double>(click.rows); }
  /// 0 while both are finite.
  Index first_bad_step() const {
    const auto [earlier, later] = std::minmax(click.first_bad_step, auxiliary.first_bad_step);
    return earlier != 0 ? earlier : later;
  }
};

/// Takes training steps on some weights, and owns the optimizer's state. A step is a list of stages:
/// gather the batch's rows, run the graph forward and backward, sum the gradients of each distinct row, clip, update.
class Stepper {
 public:
  Stepper(const Weights& weights, const OptimizerSpec& spec, bool recomputes, ThreadPool& pool);

  void reserve(const Extents& extents) { runner_.reserve(extents); }
  std::size_t arena_bytes() const { return runner_.arena_bytes(); }

  /// Queues step `number`, counted from 1, without waiting for it.
  void step(const BatchRows& source, Index number, const StepRates& rates) { runner_.run(source, {rates, number}); }

  /// The losses since clear_losses(). Waits for the queued steps.
  Losses losses() const;
  void clear_losses();

 private:
  struct RowGradients {
    Place count;
    Place rows;
    Place sums;
    Index capacity;
  };

  void record(Recorder& recorder, const PlacedBatch& batch) const;
  RowGradients sum_row_gradients(Recorder& recorder, const PlacedBatch& batch, std::size_t bank, Place of_keys) const;
  const float* clip(Recorder& recorder, const std::vector<Update>& updates) const;

  const Weights& weights_;
  UpdateRule rule_;
  float clip_norm_;
  Buffer gradients_;
  Buffer dense_state_;
  std::vector<Buffer> bank_states_;
  Buffer tally_;
  BatchRunner runner_;
};

}  // namespace din
