#include "layers/pooling.h"

#include "core/pass.h"

namespace din {
namespace {

Value pool(Value values, Value weights, bool takes_mean = false) {
  require_shapes(values.axis.kind == Axis::kPositions, "pool", "needs values [N, E]", {values});
  const Value y = values.graph->value(values.axis.owners(), values.width);
  values.graph->add(
      {{values, weights},
       {y},
       [=](Pass& p) {
         p.launch(PoolForward{p.segments(values), p.read_repeated(values), p.read(weights), p.write(y), takes_mean});
       },
       [=](Pass& p) {
         p.launch(PoolBackward{p.indexed_segments(values), weights ? p.read(values) : Input{}, p.read(weights),
                               p.read_gradient(y), p.write_gradient(values), p.write_gradient(weights), takes_mean});
       }});
  return y;
}

}  // namespace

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
  const Value y = scores.graph->value(scores.axis, 1);
  scores.graph->add(
      {{scores},
       {y},
       [=](Pass& p) {
         p.launch(SoftmaxForward{p.segments(scores), p.read(scores), p.write(y)});
       },
       [=](Pass& p) {
         p.launch(SoftmaxBackward{p.segments(y), p.read(y), p.read_gradient(y), p.write_gradient(scores)});
       }});
  return y;
}

}  // namespace din
