// A transformer's dense layers, each in one kernel with what comes before and after its product. All take and give
// values [N, W] of a history's positions, and have one parameter: `weight` [out, in].
#pragma once

#include "layers/dropout.h"

namespace din {

/// What is done to each row before the product.
enum class Prelude {
  kNone,
  kNorm,  // It is divided by the root of its mean square. A gain would only repeat the weight.
  kGate,  // Its second half is multiplied by the SiLU of its first, as in SwiGLU.
};

/// This is added to a row's mean square.
inline constexpr float kNormEpsilon = 1e-6F;

/// Returns norm(x) * weight^T. The backward pass reads `x` and the result.
Value normed_dense(const Scope& scope, Value x, Index outputs);

/// Returns residual + dropout(prelude(x) * weight^T), for any prelude but kNorm. `seeds` are as for dropout().
Value residual_dense(const Scope& scope, Value residual, Prelude prelude, Value x, Value seeds, double rate);

struct FusedDenseOp {
  static constexpr std::string_view kKind = "fused_dense";
  Prelude prelude;
  Value x;
  Value weight;
  Value y;
  Value residual;  // These four are absent together.
  Value seeds;
  double rate = 0;
  std::uint32_t layer = 0;

  Values inputs() const { return {x, weight, residual, seeds}; }
  Values results() const { return {y}; }
  Values right_factors() const { return {weight}; }
  std::string attributes() const {
    return prelude == Prelude::kNorm ? "norm" : prelude == Prelude::kGate ? "gate" : "";
  }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

/// What both directions read.
struct FusedDense {
  Prelude prelude;
  Input x;
  Input weight;
  DropoutMask mask;  // With a threshold of 0, its seeds are not read.
};

struct FusedDenseForward : FusedDense {
  Input residual;
  Output y;
  const float* transposed;  // as Pass::transposed() gives it
};

struct FusedDenseBackward : FusedDense {
  Input y;  // only for kNorm
  Input dy;
  Gradient dx;
  Gradient dweight;
  Gradient dresidual;
};

}  // namespace din
