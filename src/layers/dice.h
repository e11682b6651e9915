#pragma once

#include "core/graph.h"

namespace din {

/// The activation of the DIN paper: a PReLU whose bend follows the data.
///
///   gate   = sigmoid((x - mean) / sqrt(variance + 1e-8))
///   result = x * (gate + (1 - gate) * alpha)
///
///   x, result  [B, W]
///
/// Training takes each column's mean and variance from the batch, and moves the running statistics a tenth of the way
/// towards them (towards the unbiased variance). Scoring, and a training batch of one row, use the running statistics.
/// Parameter: `alpha` [W]. Statistics: `mean` and `variance` [W].
Value dice(const Scope& scope, Value x);

struct DiceOp {
  static constexpr std::string_view kKind = "dice";
  Value x;
  Value alpha;
  Value mean;
  Value variance;
  Value normal;  // This and the gate are saved for the backward pass.
  Value gate;
  Value y;

  Values inputs() const { return {x, alpha, mean, variance}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

// Each direction is two kernels, with plain sums in between: there the ranks add theirs up.

struct DiceMoments {
  Input x;
  double* sums;  // [2, W]: of x, and of its square
};

struct DiceForward {
  Input x;
  Input alpha;
  const double* sums;  // null: use the running statistics
  Index rows;          // that they are over
  Output mean;
  Output variance;
  Output normal;  // [2, W]: the mean in use, and 1 / sqrt(variance + epsilon)
  Output gate;    // for the backward pass; absent in scoring
  Output y;
};

struct DiceSaved {
  Input x;
  Input alpha;
  Input normal;
  Input gate;
  Input dy;
};

struct DiceSums : DiceSaved {
  double* sums;  // [3, W]: of the normalised value's gradient, of that times the value, and of alpha's gradient
};

struct DiceBackward : DiceSaved {
  const double* sums;
  double share;  // of one row in the statistics: 1 / B, or 0 for running statistics
  Gradient dx;
  Gradient dalpha;
};

}  // namespace din
