#pragma once

#include "core/optimizer.h"

namespace din {

enum class ScheduleType { kConstant, kEpoch, kCosine, kPlateau };

struct ScheduleSpec {
  ScheduleType type = ScheduleType::kConstant;
  Index warmup_steps = 0;
  double factor = 0.5;  // applied after each epoch, or on each plateau
  Index patience = 1;   // validations without a gain that make a plateau
  double floor = 0;     // the least share of the rate that decay leaves
};

struct OptimizerSpec {
  OptimizerType type = OptimizerType::kAdam;
  double lr = 0.001;
  double table_lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double clip_norm = 0;          // 0 is off
  double average = 0;            // the share of itself that the weights' running average keeps at each step; 0 is off
  double average_half_life = 0;  // in epochs; if positive, it decides that share
  ScheduleSpec schedule;

  UpdateRule rule() const;
};

/// The learning rates of a run, step by step.
class Schedule {
 public:
  /// After a warm start the rates begin again, while Adam's corrections go on from the `earlier_steps`.
  Schedule(const OptimizerSpec& spec, Index total_steps, Index earlier_steps = 0)
      : spec_(spec), total_steps_(total_steps), earlier_steps_(earlier_steps) {}

  /// Both count from 1.
  Rates at(Index step, Index epoch) const;
  void note_validation(bool gained);

 private:
  double decay(Index step, Index epoch) const;

  OptimizerSpec spec_;
  Index total_steps_;
  Index earlier_steps_;
  Index plateaus_ = 0;
  Index validations_without_gain_ = 0;
};

}  // namespace din
