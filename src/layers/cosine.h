#pragma once

#include <string>

#include "core/graph.h"
#include "core/pass.h"

namespace din {

/// Returns each row of `x` scaled to that length. A row of zeros stays zero. The backward pass reads `x`.
Value unit_rows(Value x, float length = 1);

/// Returns (a . b - 1) / temperature for each row of two values [B, W] of unit rows, as [B, 1]. A softmax ignores the
/// shift. It keeps the logit below 0, where a sigmoid loses none of its digits. Nothing gets a gradient.
Value cosine_logit(Value a, Value b, double temperature);

struct UnitRowsOp : UnaryOp {
  static constexpr std::string_view kKind = "unit_rows";
  float length;

  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct CosineLogitOp : BinaryOp {
  static constexpr std::string_view kKind = "cosine_logit";
  float scale;

  std::string attributes() const { return std::to_string(scale); }
  void forward(Pass& pass) const;
};

/// This is added to a squared length.
inline constexpr float kLeastSquaredLength = 1e-20F;

struct UnitRowsForward {
  Input x;
  Output y;
  float length;
};

struct UnitRowsBackward {
  Input x;
  Input dy;
  Gradient dx;
  float length;
};

struct CosineLogitForward {
  float scale;
  Input a;
  Input b;
  Output y;
};

}  // namespace din
