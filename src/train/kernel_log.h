#pragma once

#include "batch/layout.h"
#include "core/precision.h"
#include "models/network/weights.h"

namespace din {

/// Logs which of CUDA's kernels train these weights, and why the host draws the negatives if it does.
void log_cuda_kernels(const Weights& weights, Precision precision, const DeviceShare& share);

}  // namespace din
