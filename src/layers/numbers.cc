#include "layers/numbers.h"

#include "core/pass.h"

namespace din {

Value encode_number(const Scope& scope, Value x, const NumberSpec& spec) {
  require_shapes(x.width == 1 && spec.buckets > 1, "encode_number", "needs one column, and two buckets or more", {x});
  const bool bucketed = spec.transform == NumberTransform::kBucket;
  const Value mean = bucketed ? Value{} : scope.statistic("mean", 1, 0);
  const Value deviation = bucketed ? Value{} : scope.statistic("deviation", 1, 1);
  const Value edges = bucketed ? scope.statistic("edges", spec.buckets - 1, 0) : Value{};
  const Value y = x.graph->value(x.axis, bucketed ? spec.buckets + 1 : 2);
  return x.graph->add(EncodeNumberOp{spec.transform == NumberTransform::kLog, x, mean, deviation, edges, y});
}

void EncodeNumberOp::forward(Pass& pass) const {
  pass.launch(
      EncodeNumbers{takes_log, pass.read(x), pass.read(mean), pass.read(deviation), pass.read(edges), pass.write(y)});
}

}  // namespace din
