// What training makes of the tasks' labels.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "data/rows/dataset.h"

namespace din {

/// Returns how much a row counts in one task's loss: 0 without a label, and otherwise its own weight, with the task's
/// correction for down-sampling.
inline double task_weight(const Tasks& tasks, Index task, const Dataset& rows, Index row) {
  if (std::isnan(rows.label(row, task))) return 0;
  const double own = rows.weights.empty() ? 1 : rows.weights[row];
  return rows.label(row, rows.click_task) == 0 ? own * tasks[task].unclicked_weight : own;
}

/// Returns each task's mean of task_weight(). Training divides by it, so that a loss is a mean over the rows that
/// count.
std::vector<double> mean_task_weights(const Tasks& tasks, const Dataset& rows);

/// Throws InputError, naming `file`, unless each task has labels that differ among the rows that count.
void require_labels_to_learn(const Schema& schema, const Dataset& rows, const std::string& file);

/// Returns a warning for each task that has a 1 where its `given` task has a 0. Throws InputError, naming `file`, if it
/// has no label in any such row.
std::vector<std::string> suspicions_about_tasks(const Schema& schema, const Dataset& rows, const std::string& file);

}  // namespace din
