#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace din {

enum class OptimizerType {
  kAdam,
  kAdagrad,
  kSgd,
  kRowwiseAdagrad,  // for tables: one sum a row, of the mean square of its gradient
};

/// What stays the same over a run.
struct UpdateRule {
  OptimizerType type = OptimizerType::kAdam;
  float lr = 0;
  float first_rate = 0.1F;     // 1 - beta1
  float second_rate = 0.001F;  // 1 - beta2
  float epsilon = 1e-8F;
  float weight_decay = 0;  // decoupled: a step first shrinks a weight by lr * weight_decay

  /// Floats of state for a row of `width` weights.
  Index state_floats(Index width) const {
    if (type == OptimizerType::kRowwiseAdagrad) return 1;
    if (type == OptimizerType::kAdam) return 2 * width;
    return type == OptimizerType::kAdagrad ? width : 0;
  }
  bool operator==(const UpdateRule&) const = default;
};

/// What changes with each step. It travels with the batch, so a recorded step never goes stale.
struct Rates {
  float share = 0;              // of each rule's rate
  float first_correction = 1;   // 1 / (1 - beta1^step)
  float second_correction = 1;  // 1 / (1 - beta2^step)
  float newest_share = 1;       // of this step's weights in their running average
};

/// One optimizer step on the dense parameters. Tables have their own, in tables/rows.h.
struct Update {
  UpdateRule rule;
  const Rates* rates;
  const float* gradient_scale;  // from ClipScale, or null
  Input gradient;               // [R, W]
  Output weights;               // [R, W]
  float* state;                 // [moments, R, W]
};

/// Moves a running average towards the values.
struct Blend {
  const Rates* rates;
  Input values;
  Output average;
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
