// Elementwise activations of a matrix [B, W]. Dice, which looks at the whole batch, is in dice.h.
#pragma once

#include "core/graph.h"

namespace din {

Value relu(Value x);
Value sigmoid(Value x);

/// x where it is positive, else weight * x. Parameter: `weight` [W], which starts at 0.1.
Value prelu(const Scope& scope, Value x);

enum class Pointwise { kRelu, kPrelu, kSigmoid };

struct ActivationForward {
  Pointwise function;
  Input x;
  Input slope;  // PReLU only
  Output y;
};

struct ActivationBackward {
  Pointwise function;
  Input x;
  Input slope;
  Input dy;
  Gradient dx;
  Gradient dslope;
};

}  // namespace din
