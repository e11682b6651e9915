// The log's lines on which kernels a GPU runs. Each has the word "tensor" or the word "general".
#pragma once

#include "models/network/weights.h"

namespace din {

/// Logs a line for the dense layers, and one for each fused operation that `results` depend on.
void log_kernel_choices(const Graph& graph, const Values& results, Precision precision);

/// Does so for scoring with those weights, if they lie on a GPU.
void log_scoring_kernels(const Weights& weights);

}  // namespace din
