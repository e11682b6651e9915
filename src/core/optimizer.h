#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace din {

enum class OptimizerType { kAdam, kAdagrad, kSgd };

/// What stays the same over a run.
struct UpdateRule {
  OptimizerType type = OptimizerType::kAdam;
  float first_rate = 0.1F;     // 1 - beta1
  float second_rate = 0.001F;  // 1 - beta2
  float epsilon = 1e-8F;
  float weight_decay = 0;  // decoupled: a step first shrinks a weight by lr * weight_decay

  /// Floats of state for each weight.
  DIN_HOST_DEVICE Index slots() const {
    if (type == OptimizerType::kAdam) return 2;
    return type == OptimizerType::kAdagrad ? 1 : 0;
  }
};

/// What changes with each step. It travels with the batch, so a recorded step never goes stale.
struct Rates {
  float lr = 0;
  float first_correction = 1;   // 1 / (1 - beta1^step)
  float second_correction = 1;  // 1 / (1 - beta2^step)
};

/// One optimizer step, dense or sparse: gradient row u moves weight row rows[u], or row u if `rows` is null.
/// No row may be named twice. Rows that are not named keep their weights and their state.
struct Update {
  UpdateRule rule;
  const Rates* rates;
  const float* gradient_scale;  // from ClipScale, or null
  Input gradient;               // [U, W]
  const std::uint32_t* rows;    // [U]
  Output weights;               // [R, W]
  Output state;                 // [R, slots * W]: a row's moments lie together
};

struct SquaredNorm {
  Input values;
  double* result;
};

/// The factor that brings a gradient, given by the squared norms of its parts, down to `max_norm`.
struct ClipScale {
  const double* squared_norms;
  Index parts;
  float max_norm;
  float* scale;
};

}  // namespace din
