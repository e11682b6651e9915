// Elementwise activations of a matrix [B, W]. Dice, which looks at the whole batch, is in dice.h.
#pragma once

#include "core/graph.h"

namespace din {

Value relu(Value x);
Value sigmoid(Value x);

/// x where it is positive, else weight * x. Parameter: `weight` [W], which starts at 0.1.
Value prelu(const Scope& scope, Value x);

enum class Pointwise { kRelu, kPrelu, kSigmoid };

struct ActivationOp {
  static constexpr std::string_view kKind = "activation";
  Pointwise function;
  Value x;
  Value slope;  // Only PReLU has one.
  Value y;

  Values inputs() const { return {x, slope}; }
  Values results() const { return {y}; }
  std::string attributes() const { return function == Pointwise::kSigmoid ? "sigmoid" : "rectifier"; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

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
