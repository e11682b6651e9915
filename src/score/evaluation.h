#pragma once

#include "batch/rows.h"
#include "metrics/task_metrics.h"

namespace din {

/// A model's predictions, [rows, tasks], for some rows of a Dataset.
struct Predicted {
  const Dataset& data;
  std::span<const float> predictions;
  RowIndices rows;  // If this is empty, they are all rows, in order.

  Index count() const { return std::ssize(predictions) / data.task_count; }
  /// Returns those of the rows that have a label for one task.
  TaskRows of_task(Index task) const;
};

/// `deviations` are as Weights::label_deviations() gives them.
Metrics evaluate_tasks(const Tasks& tasks, const std::vector<double>& deviations, const Predicted& predicted);

}  // namespace din
