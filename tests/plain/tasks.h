// The twin of all that follows a model's joined inputs: its blocks, and each task's head and loss.
#pragma once

#include "plain/model.h"

namespace din::plain {

/// `residuals` holds [rows, 1] for each task.
Outcome run_tasks(const Config& config, const Tensors& tensors, const Dataset& data, const Mat& joined,
                  const std::vector<Mat>& residuals, bool training);

}  // namespace din::plain
