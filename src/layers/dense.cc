#include "layers/dense.h"

#include <cmath>

#include "core/pass.h"

namespace din {

DenseWeights dense_weights(const Scope& scope, Index inputs, Index outputs, bool has_bias) {
  const float bound = std::sqrt(6.0F / static_cast<float>(inputs + outputs));
  return {scope.parameter("weight", {outputs, inputs}, {.uniform_bound = bound}),
          has_bias ? scope.parameter("bias", {outputs}, {}) : Value{}};
}

Value dense(Value x, const DenseWeights& weights) {
  const Value weight = weights.weight;
  const Value bias = weights.bias;
  require_shapes((x.axis == Axis::rows() || !bias) && x.width == weight.width, "dense",
                 "needs x [B, in], or [N, in] without a bias, and a weight [out, in]", {x, weight});
  const Value y = x.graph->value(x.axis, weight.axis.number);
  x.graph->add({{x, weight, bias},
                {y},
                [=](Pass& p) {
                  p.launch(DenseForward{p.read(x), p.read(weight), p.read(bias), p.write(y)});
                },
                [=](Pass& p) {
                  p.launch(DenseBackward{p.read(x), p.read(weight), p.read_gradient(y), p.write_gradient(x),
                                         p.write_gradient(weight), p.write_gradient(bias)});
                }});
  return y;
}

}  // namespace din
