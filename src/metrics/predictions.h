// From the graph's outputs to the scores that users see. core/task.h explains the three words.
#pragma once

#include <cmath>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/task.h"

namespace din {

/// No prediction of a logarithm counts as larger, so that its score is a finite float.
inline constexpr float kLargestLogarithm = 80;

inline float transformed_label(const Task& task, float label) {
  return task.takes_log ? static_cast<float>(std::log1p(static_cast<double>(label))) : label;
}

/// Turns the outputs [rows, tasks] into predictions, in place.
void outputs_to_predictions(const Tasks& tasks, std::span<float> outputs);

float score_of(const Task& task, float prediction);

/// Each task's weight in the blended score.
using BlendWeights = std::vector<double>;
using BlendOverrides = std::map<std::string, double>;

/// Returns the tasks' own weights, but for those that `overrides` names. Throws InputError for an unknown task or a
/// weight that is not finite.
BlendWeights blend_of(const Tasks& tasks, const BlendOverrides& overrides = {});
/// Reads flags of the form NAME=WEIGHT, or several joined by commas. Throws InputError.
BlendOverrides parse_blend(const std::vector<std::string>& flags);

/// Returns the weighted sum of the scores of one row's predictions.
float blended_score(const Tasks& tasks, const BlendWeights& blend, std::span<const float> predictions);

}  // namespace din
