#include "plain/tasks.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace din::plain {
namespace {

/// Returns `x` itself if the model has no experts.
Mat mix_experts(const Tensors& tensors, const std::string& task_scope, const Mat& x, const std::string& activation,
                bool training) {
  std::vector<Mat> experts;
  for (const std::string& kind : {std::string("experts."), task_scope + "own_experts."}) {
    for (int expert = 0; tensors.contains(kind + std::to_string(expert) + ".layers.0.weight"); ++expert)
      experts.push_back(hidden_layers(tensors, kind + std::to_string(expert) + ".", x, activation, training));
  }
  if (experts.size() < 2) return experts.empty() ? x : experts[0];
  return mix(concat(experts), row_softmax(dense(tensors, task_scope + "gate.", x)));
}

Mat chained_logit(const Tasks& tasks, const std::vector<Mat>& outputs, Index task) {
  const Index given = tasks[task].given;
  return given < 0 ? outputs[task] : product_logit(chained_logit(tasks, outputs, given), outputs[task]);
}

/// Returns whether the task is the click's probability, or is given it.
bool follows_the_click(const Schema& schema, const Task& task) {
  if (task.given >= 0) return follows_the_click(schema, schema.tasks[task.given]);
  return task.loss == TaskLoss::kLogistic && task.label == schema.tasks[schema.click_task].label;
}

double loss_of_task(const Schema& schema, Index index, const Tensors& tensors, const Dataset& data, const Mat& output,
                    double negative_rate) {
  const Task& task = schema.tasks[index];
  Mat labels{data.rows(), 1};
  Mat weights{data.rows(), 1};
  for (Index row = 0; row < data.rows(); ++row) {
    const double label = data.label(row, index);
    if (std::isnan(label)) continue;
    labels(row, 0) = task.takes_log ? std::log(1 + label) : label;
    weights(row, 0) = data.weights.empty() ? 1 : data.weights[row];
    if (!data.is_click(row) && !follows_the_click(schema, task)) weights(row, 0) /= negative_rate;
  }
  const double total = std::accumulate(weights.values.begin(), weights.values.end(), 0.0);
  for (double& weight : weights.values) weight *= static_cast<double>(data.rows()) / total;

  if (task.loss == TaskLoss::kLogistic) return click_loss(output, labels, weights)(0, 0);
  if (task.loss == TaskLoss::kSoftmax)
    return request_loss(output, labels, weights, {data.requests.begin(), data.requests.end()})(0, 0);
  const double deviation = tensors.at(task.scope() + "deviation")(0, 0);
  return regression_loss(output, labels, weights, deviation, task.loss == TaskLoss::kHuber)(0, 0);
}

}  // namespace

Outcome run_tasks(const Config& config, const Tensors& tensors, const Dataset& data, const Mat& joined,
                  const std::vector<Mat>& residuals, bool training) {
  const Tasks& tasks = config.schema.tasks;
  const char* activation =
      std::array{"dice", "prelu", "relu", "sigmoid"}[static_cast<int>(config.model.head.activation)];
  const double negative_rate = nlohmann::json::parse(config.resolved).at("data").at("negative_rate");
  const Mat shared = cross(tensors, "cross.", joined);
  std::vector<Mat> outputs;
  std::vector<Mat> corrected;
  for (const Task& task : tasks) {
    const std::string scope = task.scope();
    Mat output =
        mlp(tensors, scope + "head.", mix_experts(tensors, scope, shared, activation, training), activation, training);
    for (double& value : output.values) {
      if (task.predicts_number())
        value = tensors.at(scope + "mean")(0, 0) + tensors.at(scope + "deviation")(0, 0) * value;
    }
    outputs.push_back(add(output, residuals[outputs.size()]));
    const bool is_click = task.given < 0 && follows_the_click(config.schema, task);
    for (double& value : corrected.emplace_back(outputs.back()).values) value += is_click ? std::log(negative_rate) : 0;
  }

  std::vector<Mat> predictions;
  double loss = 0;
  for (Index task = 0; task < std::ssize(tasks); ++task) {
    predictions.push_back(chained_logit(tasks, corrected, task));
    loss += tasks[task].weight *
            loss_of_task(config.schema, task, tensors, data, chained_logit(tasks, outputs, task), negative_rate);
  }
  return {concat(predictions), loss};
}

}  // namespace din::plain
