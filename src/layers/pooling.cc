#include "layers/pooling.h"

#include "core/pass.h"

namespace din {
namespace {

Value pool(Value values, Value weights, bool takes_mean = false) {
  require_shapes(values.axis.kind == Axis::kPositions, "pool", "needs values [N, E]", {values});
  return values.graph->add(
      PoolOp{takes_mean, values, weights, values.graph->value(values.axis.owners(), values.width)});
}

}  // namespace

void PoolOp::forward(Pass& pass) const {
  pass.launch(
      PoolForward{pass.segments(values), pass.read_repeated(values), pass.read(weights), pass.write(y), takes_mean});
}

void PoolOp::backward(Pass& pass) const {
  pass.launch(PoolBackward{pass.indexed_segments(values), weights ? pass.read(values) : Input{}, pass.read(weights),
                           pass.read_gradient(y), pass.write_gradient(values), pass.write_gradient(weights),
                           takes_mean});
}

Value sum_pool(Value values) { return pool(values, {}); }

Value mean_pool(Value values) { return pool(values, {}, true); }

Value weighted_pool(Value values, Value weights) {
  require_shapes(weights.axis == values.axis && weights.width == 1, "weighted_pool", "needs one weight a position",
                 {values, weights});
  return pool(values, weights);
}

Value list_softmax(Value scores) {
  require_shapes(scores.axis.kind == Axis::kPositions && scores.width == 1, "list_softmax", "needs scores [N, 1]",
                 {scores});
  return scores.graph->add(ListSoftmaxOp{scores, scores.graph->value(scores.axis, 1)});
}

void ListSoftmaxOp::forward(Pass& pass) const {
  pass.launch(SoftmaxForward{pass.segments(scores), pass.read(scores), pass.write(y)});
}

void ListSoftmaxOp::backward(Pass& pass) const {
  pass.launch(SoftmaxBackward{pass.segments(y), pass.read(y), pass.read_gradient(y), pass.write_gradient(scores)});
}

}  // namespace din
