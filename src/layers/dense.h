#pragma once

#include "core/graph.h"

namespace din {

struct DenseWeights {
  Value weight;  // [out, in]
  Value bias;    // [out], or absent
};

/// Declares `weight`, Xavier-uniform, and `bias`, zero.
DenseWeights dense_weights(const Scope& scope, Index inputs, Index outputs, bool has_bias = true);

/// x * weight^T + bias.
///
///   x       [B, in], or [N, in] without a bias
///   result  [B, out] or [N, out]
///
/// The backward pass reads `x`.
Value dense(Value x, const DenseWeights& weights);

struct DenseForward {
  Input x;
  Input weight;
  Input bias;
  Output y;
};

struct DenseBackward {
  Input x;
  Input weight;
  Input dy;
  Gradient dx;
  Gradient dweight;
  Gradient dbias;
};

}  // namespace din
