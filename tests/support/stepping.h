#pragma once

#include "train/job.h"
#include "train/start_values.h"
#include "train/stepper.h"

namespace din::test {

/// A job at its start values, for tests that watch single steps.
struct Stepping {
  Stepping(const Config& config, Device& device)
      : job(config, device),
        state(job.network, device.backends(), job.on_host, job.config.optimizer),
        stepper(job.config, job.draws, job.tables.maps, state, *device.pool, job.resident_rows()) {
    set_start_values(job, state);
  }

  /// Always on the first batch.
  void step() { stepper.step(job.batch(job.epoch_order(1), 0), {}); }

  Job job;
  TrainingState state;
  Stepper stepper;
};

}  // namespace din::test
