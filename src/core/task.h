#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"

namespace din {

enum class TaskLoss { kLogistic, kSquared, kHuber, kSoftmax };

/// One thing that a model predicts. A config without `tasks` has one logistic task, which has no name.
///
/// The graph gives each task an *output*. Its *prediction* is that output with the correction and the `given` task
/// worked in: a logit, or for a number the transformed label. Its *score* is a probability, or in the label's own unit.
struct Task {
  std::string name;
  std::string label = "label";
  TaskLoss loss = TaskLoss::kLogistic;
  double weight = 1;       // of its loss in the total
  Index given = -1;        // The task whose probability multiplies this one's, as in ESMM, or -1.
  bool takes_log = false;  // A number is learned as log(1 + label).
  double blend = 1;        // of its score in the blended one

  // If the training rows have kept only a share of the unclicked rows, one of these two makes up for it.
  float logit_correction = 0;   // Scoring adds this to the output.
  double unclicked_weight = 1;  // Training multiplies an unclicked row's weight by this.

  bool predicts_number() const { return loss == TaskLoss::kSquared || loss == TaskLoss::kHuber; }
  /// Returns the prefix of the names of its own tensors.
  std::string scope() const { return name.empty() ? "" : "tasks." + name + "."; }
};

using Tasks = std::vector<Task>;

inline bool are_named(const Tasks& tasks) { return !tasks[0].name.empty(); }

inline std::vector<std::string> names_of(const Tasks& tasks) {
  std::vector<std::string> names;
  for (const Task& task : tasks) {
    if (!task.name.empty()) names.push_back(task.name);
  }
  return names;
}

}  // namespace din
