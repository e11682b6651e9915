#include "metrics/predictions.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "core/errors.h"
#include "core/log.h"
#include "metrics/metrics.h"

namespace din {

namespace {

/// Returns the logit of the product of a task's own probability and those of all the tasks that it is given.
double chained_logit(const Tasks& tasks, const std::vector<float>& outputs, Index task) {
  const double own = outputs[task];
  if (tasks[task].given < 0) return own;
  const double given = chained_logit(tasks, outputs, tasks[task].given);
  const double largest = std::max({-own, -given, -own - given});
  return -largest - std::log(std::exp(-own - largest) + std::exp(-given - largest) + std::exp(-own - given - largest));
}

}  // namespace

void outputs_to_predictions(const Tasks& tasks, std::span<float> outputs) {
  std::vector<float> corrected(tasks.size());
  for (std::size_t first = 0; first < outputs.size(); first += tasks.size()) {
    for (std::size_t task = 0; task < tasks.size(); ++task)
      corrected[task] = outputs[first + task] + tasks[task].logit_correction;
    for (Index task = 0; task < std::ssize(tasks); ++task)
      outputs[first + task] = static_cast<float>(chained_logit(tasks, corrected, task));
  }
}

float score_of(const Task& task, float prediction) {
  if (!task.predicts_number()) return click_probability(prediction);
  return task.takes_log
             ? static_cast<float>(std::expm1(static_cast<double>(std::clamp(prediction, 0.0F, kLargestLogarithm))))
             : prediction;
}

BlendWeights blend_of(const Tasks& tasks, const BlendOverrides& overrides) {
  BlendWeights blend;
  for (const Task& task : tasks) blend.push_back(task.blend);
  const std::vector<std::string> names = names_of(tasks);
  for (const auto& [name, weight] : overrides) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (names.empty())
      throw InputError("the model has no \"tasks\", so there is nothing to blend.\n  Leave the blend out.");
    if (found == names.end())
      throw InputError(
          fmt::format("the blend names {}, which is no task of the model.{}", quote(name), suggest(name, names)));
    if (!std::isfinite(weight))
      throw InputError(fmt::format("the blend gives {} the weight {}, which must be finite.", quote(name), weight));
    blend[found - names.begin()] = weight;
  }
  if (std::all_of(blend.begin(), blend.end(), [](double weight) { return weight == 0; }))
    throw InputError(
        "the blend gives every task the weight 0, so all scores would be 0.\n  Give one of them a weight.");
  return blend;
}

BlendOverrides parse_blend(const std::vector<std::string>& flags) {
  BlendOverrides overrides;
  for (const std::string& flag : flags) {
    std::istringstream entries(flag);
    for (std::string entry; std::getline(entries, entry, ',');) {
      const std::size_t equals = entry.find('=');
      const char* end = entry.data() + entry.size();
      double weight = 0;
      const std::from_chars_result read = std::from_chars(entry.data() + equals + 1, end, weight);
      if (equals == entry.npos || read.ec != std::errc() || read.ptr != end)
        throw InputError(
            fmt::format("--blend is {}, and must have the form NAME=WEIGHT, such as like=2.5.", quote(flag)));
      if (!overrides.emplace(entry.substr(0, equals), weight).second)
        throw InputError(
            fmt::format("--blend names {} twice.\n  Keep one of the weights.", quote(entry.substr(0, equals))));
    }
  }
  return overrides;
}

float blended_score(const Tasks& tasks, const BlendWeights& blend, std::span<const float> predictions) {
  double sum = 0;
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    if (blend[task] != 0) sum += blend[task] * score_of(tasks[task], predictions[task]);
  }
  return static_cast<float>(sum);
}

}  // namespace din
