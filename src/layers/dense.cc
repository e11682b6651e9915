#include "layers/dense.h"

#include <cmath>

#include "core/pass.h"

namespace din {

DenseWeights dense_weights(const Scope& scope, Index inputs, Index outputs, bool has_bias) {
  const float bound = std::sqrt(6.0F / static_cast<float>(inputs + outputs));
  return {scope.parameter("weight", {outputs, inputs}, {.uniform_bound = bound}),
          has_bias ? scope.parameter("bias", {outputs}, {}) : Value{}};
}

Value dense(Value x, const DenseWeights& weights, const ColumnRanges& user_columns) {
  const Value weight = weights.weight;
  const Value bias = weights.bias;
  require_shapes((x.axis == Axis::rows() || !bias) && x.width == weight.width, "dense",
                 "needs x [B, in], or [N, in] without a bias, and a weight [out, in]", {x, weight});
  return x.graph->add(
      DenseOp{x, weights, x.graph->value(x.axis, weight.axis.number), columns_with_gradient(x), user_columns});
}

Value dense_from_zero(const Scope& scope, Value x, Index outputs) {
  return dense(x, {scope.parameter("weight", {outputs, x.width}, {})});
}

void DenseOp::forward(Pass& pass) const {
  pass.launch(DenseForward{pass.read(x), pass.read(weights.weight), pass.read(weights.bias), pass.write(y),
                           pass.transposed(weights.weight), pass.training() ? ColumnRanges() : user_columns},
              pass.work(x, weights.multiply_adds()));
}

void DenseOp::backward(Pass& pass) const {
  Index multiply_adds = weights.multiply_adds();
  for (const auto& [begin, end] : std::span(dx_columns.ranges, dx_columns.count))
    multiply_adds += (end - begin) * y.width;
  pass.launch(DenseBackward{pass.read(x), pass.read(weights.weight), pass.read_gradient(y),
                            dx_columns.count > 0 ? pass.write_gradient(x) : Gradient{},
                            pass.write_gradient(weights.weight), pass.write_gradient(weights.bias), dx_columns},
              pass.work(x, multiply_adds));
}

}  // namespace din
