// Operations within each list of a packed value. Row b owns positions offsets[b] up to offsets[b + 1].
#pragma once

#include "core/graph.h"

namespace din {

/// The sum of each list: [N, E] gives [B, E]. An empty list gives zero.
/// Lists within a history, such as each event's genres, give one row for each of its positions.
Value sum_pool(Value values);
Value mean_pool(Value values);

/// The sum, with each position scaled by `weights` [N, 1]. The backward pass reads both.
Value weighted_pool(Value values, Value weights);

/// The softmax of `scores` [N, 1] within each list, for scores of any size. The backward pass reads the result.
Value list_softmax(Value scores);

struct PoolOp {
  static constexpr std::string_view kKind = "pool";
  bool takes_mean;
  Value values;
  Value weights;  // may be absent
  Value y;

  Values inputs() const { return {values, weights}; }
  Values results() const { return {y}; }
  std::string attributes() const { return takes_mean ? "mean" : "sum"; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct ListSoftmaxOp {
  static constexpr std::string_view kKind = "list_softmax";
  Value scores;
  Value y;

  Values inputs() const { return {scores}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct PoolForward {
  Segments lists;
  Repeated values;
  Input weights;  // absent for a plain sum
  Output y;
  bool takes_mean = false;
};

struct PoolBackward {
  Segments lists;
  Input values;  // absent, like the weights and their gradient, for a plain sum
  Input weights;
  Input dy;
  Gradient dvalues;
  Gradient dweights;
  bool takes_mean = false;
};

struct SoftmaxForward {
  Segments lists;
  Input scores;
  Output y;
};

struct SoftmaxBackward {
  Segments lists;
  Input y;
  Input dy;
  Gradient dscores;
};

}  // namespace din
