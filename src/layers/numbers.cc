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
  const auto forward = [=, takes_log = spec.transform == NumberTransform::kLog](Pass& p) {
    p.launch(EncodeNumbers{takes_log, p.read(x), p.read(mean), p.read(deviation), p.read(edges), p.write(y)});
  };
  x.graph->add({{x}, {y}, forward, [](Pass&) {}});
  return y;
}

}  // namespace din
