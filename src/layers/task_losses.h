// The losses of tasks other than a plain click. Each is a sum over the rows divided by B, as a value [1, 1]. All their
// inputs are [B, 1] unless it says otherwise, `weights` may be absent, and only the first input gets a gradient.
#pragma once

#include "core/graph.h"

namespace din {

/// With r = (prediction - target) / deviation, a row's term is its weight times r^2 or, if `is_huber`, times r^2 / 2 up
/// to |r| = 1 and |r| - 1/2 beyond. `deviation` is [1, 1].
Value regression_loss(Value predictions, Value targets, Value weights, Value deviation, bool is_huber);

/// The cross-entropy of a softmax over the rows of each request. They lie together, and `starts` is positive in the
/// first row of each. A row of weight w counts as w copies of that row:
///
///   loss = -sum over i of w[i] * label[i] * log(exp(logit[i]) / sum over the request's j of w[j] * exp(logit[j]))
Value request_loss(Value logits, Value labels, Value weights, Value starts);

/// Returns the logit of sigmoid(a) * sigmoid(b), which is exact for logits of any finite size. Both get a gradient.
Value product_logit(Value a, Value b);

struct RegressionLossOp {
  static constexpr std::string_view kKind = "regression_loss";
  bool is_huber;
  Value predictions;
  Value targets;
  Value weights;
  Value deviation;
  Value loss;

  Values inputs() const { return {predictions, targets, weights, deviation}; }
  Values results() const { return {loss}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct RequestLossOp {
  static constexpr std::string_view kKind = "request_loss";
  Value logits;
  Value labels;
  Value weights;
  Value starts;
  Value loss;

  Values inputs() const { return {logits, labels, weights, starts}; }
  Values results() const { return {loss}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct ProductLogitOp : BinaryOp {
  static constexpr std::string_view kKind = "product_logit";

  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct RegressionInputs {
  bool is_huber;
  Input predictions;
  Input targets;
  Input weights;
  Input deviation;

  DIN_HOST_DEVICE Index rows() const { return predictions.rows; }
};

struct RegressionLossForward : RegressionInputs {
  Output loss;
};

struct RegressionLossBackward : RegressionInputs {
  Input dloss;
  Gradient dpredictions;
};

struct RequestInputs {
  Input logits;
  Input labels;
  Input weights;
  Input starts;

  DIN_HOST_DEVICE Index rows() const { return logits.rows; }
  DIN_HOST_DEVICE bool begins_request(Index row) const { return row == 0 || starts.data[row] > 0; }
};

struct RequestLossForward : RequestInputs {
  Output loss;
};

struct RequestLossBackward : RequestInputs {
  Input dloss;
  Gradient dlogits;
};

struct ProductLogitForward {
  Input a;
  Input b;
  Output y;

  DIN_HOST_DEVICE Index rows() const { return a.rows; }
};

struct ProductLogitBackward {
  Input a;
  Input b;
  Input dy;
  Gradient da;
  Gradient db;

  DIN_HOST_DEVICE Index rows() const { return a.rows; }
};

}  // namespace din
