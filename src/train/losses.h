#pragma once

#include <vector>

#include "core/tensor.h"

namespace din {

/// The training losses of some steps. Each is a sum over those steps of the loss times the step's rows.
struct Losses {
  double rows = 0;
  double total = 0;           // of the tasks, each times its weight
  std::vector<double> tasks;  // It is empty before the first step.
  double auxiliary = 0;       // before its weight, and summed over the histories
  Index first_bad_step = 0;   // The first step whose loss was not finite, or 0.

  double of_task(std::size_t task) const { return tasks.empty() ? 0 : tasks[task]; }
};

}  // namespace din
