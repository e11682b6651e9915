#pragma once

#include "core/graph.h"
#include "layers/fixed_values.h"

namespace din {

struct DenseWeights {
  Value weight;  // [out, in]
  Value bias;    // [out], or absent

  Index multiply_adds() const { return weight.axis.number * weight.width; }
};

/// Declares `weight`, Xavier-uniform, and `bias`, zero.
DenseWeights dense_weights(const Scope& scope, Index inputs, Index outputs, bool has_bias = true);

/// x * weight^T + bias.
///
///   x       [B, in], or [N, in] without a bias
///   result  [B, out] or [N, out]
///
/// The backward pass reads `x`. `user_columns` are those that a request's rows are likely to share.
Value dense(Value x, const DenseWeights& weights, const ColumnRanges& user_columns = {});

/// Returns a dense layer without a bias whose `weight` starts at zero, so that it can be added to new embeddings and
/// not drown them out.
Value dense_from_zero(const Scope& scope, Value x, Index outputs);

struct DenseOp {
  static constexpr std::string_view kKind = "dense";
  Value x;
  DenseWeights weights;
  Value y;
  ColumnRanges dx_columns;
  ColumnRanges user_columns;

  Values inputs() const { return {x, weights.weight, weights.bias}; }
  Values results() const { return {y}; }
  Values right_factors() const { return {weights.weight}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

/// Writes a weight [out, in] as [in, stride()], which is how the CPU's products read it. Only the CPU has this kernel.
struct TransposeWeight {
  Input weight;
  float* target;

  /// Each row starts on a whole vector of any instruction set.
  static Index stride(Index outputs) { return round_up(outputs, 16); }
};

struct DenseForward {
  Input x;
  Input weight;
  Input bias;
  Output y;
  const float* transposed = nullptr;  // as Pass::transposed() gives it
  /// The CPU adds these columns' products first, and only once for neighbouring rows that have the same values there.
  /// The order is the same for rows that do not, so no score depends on its neighbours.
  ColumnRanges user_columns;
};

struct DenseBackward {
  Input x;
  Input weight;
  Input dy;
  Gradient dx;  // absent if `x` is fixed
  Gradient dweight;
  Gradient dbias;
  ColumnRanges dx_columns;  // Nothing reads the other columns of `dx`, so a kernel may leave them as they are.
};

}  // namespace din
