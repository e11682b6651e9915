#include "metrics/task_metrics.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "metrics/predictions.h"
#include "metrics/ranking.h"

namespace din {

namespace {

Metrics metrics_of_number(const Task& task, double deviation, const TaskRows& rows) {
  double errors = 0;
  double squares = 0;
  double loss = 0;
  for (std::size_t row = 0; row < rows.labels.size(); ++row) {
    const double error = static_cast<double>(score_of(task, rows.predictions[row])) - rows.labels[row];
    errors += std::abs(error);
    squares += error * error;
    const double residual =
        std::abs(static_cast<double>(rows.predictions[row]) - transformed_label(task, rows.labels[row])) / deviation;
    const double huber = residual > 1 ? residual - 0.5 : residual * residual / 2;
    loss += task.loss == TaskLoss::kHuber ? huber : residual * residual;
  }
  const auto count = static_cast<double>(rows.labels.size());
  return {.mae = errors / count, .rmse = std::sqrt(squares / count), .loss = loss / count};
}

/// As request_loss() in layers/task_losses.h gives it.
double softmax_loss(const TaskRows& rows) {
  struct Request {
    double largest = -HUGE_VAL;
    double partition = 0;
  };
  std::map<std::uint64_t, Request> requests;
  for (std::size_t row = 0; row < rows.labels.size(); ++row) {
    Request& request = requests[rows.requests[row]];
    const double largest = std::max<double>(request.largest, rows.predictions[row]);
    request = {largest,
               request.partition * std::exp(request.largest - largest) + std::exp(rows.predictions[row] - largest)};
  }
  double loss = 0;
  for (std::size_t row = 0; row < rows.labels.size(); ++row) {
    const Request& request = requests[rows.requests[row]];
    loss += rows.labels[row] * (std::log(request.partition) + request.largest - rows.predictions[row]);
  }
  return loss / static_cast<double>(rows.labels.size());
}

}  // namespace

Metrics metrics_of_task(const Task& task, double deviation, const TaskRows& rows) {
  Metrics metrics;
  if (rows.labels.empty()) return {.task = task.name};
  if (task.predicts_number()) {
    metrics = metrics_of_number(task, deviation, rows);
  } else {
    metrics = compute_metrics(rows.predictions, rows.labels, rows.groups);
    if (!task.name.empty()) metrics.loss = metrics.logloss;
    // A softmax fixes only the differences within a request, so its scores are no probabilities.
    if (task.loss == TaskLoss::kSoftmax) metrics = {metrics.auc, metrics.gauc};
    if (!rows.requests.empty()) metrics.request_auc = grouped_auc_of(rows.predictions, rows.labels, rows.requests);
    if (!rows.requests.empty()) metrics.request_ndcg = mean_request_ndcg(rows.predictions, rows.labels, rows.requests);
    if (!rows.requests.empty() && task.loss == TaskLoss::kSoftmax) metrics.loss = softmax_loss(rows);
  }
  metrics.task = task.name;
  return metrics;
}

Metrics join_tasks(const Tasks& tasks, std::vector<Metrics> of_tasks) {
  Metrics whole = of_tasks[0];
  if (!are_named(tasks)) return whole;
  whole.task.clear();
  whole.loss.reset();
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    if (const std::optional<double> own = of_tasks[task].loss)
      whole.loss = whole.loss.value_or(0) + tasks[task].weight * *own;
  }
  whole.tasks = std::move(of_tasks);
  return whole;
}

}  // namespace din
