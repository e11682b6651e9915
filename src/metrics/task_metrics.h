#pragma once

#include "core/task.h"
#include "metrics/metrics.h"

namespace din {

/// The rows that have a label for one task. The groups and the requests may be empty.
struct TaskRows {
  std::vector<float> predictions;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
  std::vector<std::uint64_t> requests;
};

/// `deviation` is the unit in which a number's loss is taken.
Metrics metrics_of_task(const Task& task, double deviation, const TaskRows& rows);

/// Returns the figures of a whole model, given each task's.
Metrics join_tasks(const Tasks& tasks, std::vector<Metrics> of_tasks);

}  // namespace din
