#include "layers/task_losses.h"

#include <algorithm>

#include "core/pass.h"

namespace din {

namespace {

void require_columns(std::string_view operation, const Values& values) {
  const auto is_column = [](Value value) { return !value || (value.axis == Axis::rows() && value.width == 1); };
  require_shapes(std::all_of(values.begin(), values.end(), is_column), operation, "needs values [B, 1]", values);
}

RegressionInputs regression_inputs(const RegressionLossOp& op, Pass& pass) {
  return {op.is_huber, pass.read(op.predictions), pass.read(op.targets), pass.read(op.weights),
          pass.read(op.deviation)};
}

RequestInputs request_inputs(const RequestLossOp& op, Pass& pass) {
  return {pass.read(op.logits), pass.read(op.labels), pass.read(op.weights), pass.read(op.starts)};
}

}  // namespace

Value regression_loss(Value predictions, Value targets, Value weights, Value deviation, bool is_huber) {
  require_columns("regression_loss", {predictions, targets, weights});
  Graph& graph = *predictions.graph;
  return graph.add(
      RegressionLossOp{is_huber, predictions, targets, weights, deviation, graph.value(Axis::fixed(1), 1)});
}

void RegressionLossOp::forward(Pass& pass) const {
  pass.launch(RegressionLossForward{regression_inputs(*this, pass), pass.write(loss)});
}

void RegressionLossOp::backward(Pass& pass) const {
  pass.launch(RegressionLossBackward{regression_inputs(*this, pass), pass.read_gradient(loss),
                                     pass.write_gradient(predictions)});
}

Value request_loss(Value logits, Value labels, Value weights, Value starts) {
  require_columns("request_loss", {logits, labels, weights, starts});
  return logits.graph->add(RequestLossOp{logits, labels, weights, starts, logits.graph->value(Axis::fixed(1), 1)});
}

void RequestLossOp::forward(Pass& pass) const {
  pass.launch(RequestLossForward{request_inputs(*this, pass), pass.write(loss)});
}

void RequestLossOp::backward(Pass& pass) const {
  pass.launch(RequestLossBackward{request_inputs(*this, pass), pass.read_gradient(loss), pass.write_gradient(logits)});
}

Value product_logit(Value a, Value b) {
  require_columns("product_logit", {a, b});
  return a.graph->add(ProductLogitOp{{a, b, a.graph->value(a.axis, 1)}});
}

void ProductLogitOp::forward(Pass& pass) const {
  pass.launch(ProductLogitForward{pass.read(a), pass.read(b), pass.write(y)});
}

void ProductLogitOp::backward(Pass& pass) const {
  pass.launch(ProductLogitBackward{pass.read(a), pass.read(b), pass.read_gradient(y), pass.write_gradient(a),
                                   pass.write_gradient(b)});
}

}  // namespace din
