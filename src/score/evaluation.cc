#include "score/evaluation.h"

#include <cmath>

namespace din {

TaskRows Predicted::of_task(Index task) const {
  TaskRows labelled;
  for (Index at = 0, end = count(); at < end; ++at) {
    const Index row = rows.empty() ? at : rows[at];
    if (std::isnan(data.label(row, task))) continue;
    labelled.predictions.push_back(predictions[at * data.task_count + task]);
    labelled.labels.push_back(data.label(row, task));
    if (!data.groups.empty()) labelled.groups.push_back(data.groups[row]);
    if (!data.requests.empty()) labelled.requests.push_back(data.requests[row]);
  }
  return labelled;
}

Metrics evaluate_tasks(const Tasks& tasks, const std::vector<double>& deviations, const Predicted& predicted) {
  std::vector<Metrics> of_tasks;
  for (Index task = 0; task < std::ssize(tasks); ++task)
    of_tasks.push_back(metrics_of_task(tasks[task], deviations[task], predicted.of_task(task)));
  return join_tasks(tasks, std::move(of_tasks));
}

}  // namespace din
