// A mixture of experts: a gate shares each row out among several vectors.
#pragma once

#include "core/graph.h"

namespace din {

/// Returns the softmax within each row of `logits` [B, K], for logits of any size. The backward pass reads the result.
Value row_softmax(Value logits);

/// Returns the sum of the K equal blocks of columns of `experts`, each times its column of `shares`.
///
///   experts  [B, K * W]
///   shares   [B, K]
///   result   [B, W]
///
/// The backward pass reads both inputs.
Value mix(Value experts, Value shares);

struct RowSoftmaxOp : UnaryOp {
  static constexpr std::string_view kKind = "row_softmax";

  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct MixOp {
  static constexpr std::string_view kKind = "mix";
  Value experts;
  Value shares;
  Value y;

  Values inputs() const { return {experts, shares}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct RowSoftmaxForward {
  Input logits;
  Output y;
};

struct RowSoftmaxBackward {
  Input y;
  Input dy;
  Gradient dlogits;
};

struct MixForward {
  Input experts;
  Input shares;
  Output y;
};

struct MixBackward {
  Input experts;
  Input shares;
  Input dy;
  Gradient dexperts;
  Gradient dshares;
};

}  // namespace din
