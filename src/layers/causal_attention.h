#pragma once

#include <cmath>

#include "core/graph.h"

namespace din {

/// A GPU takes a head's columns as one tile.
inline constexpr Index kWidestHead = 64;

/// Self-attention within each history, in which an event sees itself and those before it. For each of A heads:
///
///   y[i] = sum over j <= i of softmax(q[i] . k[j] / sqrt(D) + by_distance[i - j]) * v[j]
///
///   qkv     [N, 3 A D]   the queries of all heads, then their keys, and then their values
///   result  [N, A D]
///
/// Parameter: `by_distance` [longest, A], which starts by favouring the nearest events. No history may be longer. The
/// weights are never stored: the backward pass reads `qkv` and the result, and computes them again.
Value causal_attention(const Scope& scope, Value qkv, Index heads, Index longest);

struct CausalAttentionOp {
  static constexpr std::string_view kKind = "causal_attention";
  Value qkv;
  Value by_distance;
  Value log_totals;
  Value y;

  Values inputs() const { return {qkv, by_distance}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

/// What both directions read.
struct CausalAttention {
  enum Part { kQueries, kKeys, kValues };

  Segments lists;
  Input qkv;
  Input by_distance;
  Index head_width;
  float scale;
  Output log_totals;  // [N, A]: the logarithm of the sum of each softmax's exponentials

  DIN_HOST_DEVICE Index heads() const { return by_distance.width; }
  DIN_HOST_DEVICE Index longest() const { return by_distance.rows; }
  /// Returns where that part of that head begins in a row of `qkv`. For kQueries that is also its place in a result.
  DIN_HOST_DEVICE Index column_of(Part part, Index head) const { return (part * heads() + head) * head_width; }
};

struct CausalAttentionForward : CausalAttention {
  Output y;
};

struct CausalAttentionBackward : CausalAttention {
  Input y;
  Input dy;
  Gradient dqkv;
  Gradient dby_distance;
};

}  // namespace din
