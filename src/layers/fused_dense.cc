#include "layers/fused_dense.h"

#include <cmath>

#include "core/pass.h"

namespace din {
namespace {

Value fused_weight(const Scope& scope, Index inputs, Index outputs) {
  return scope.parameter("weight", {outputs, inputs}, {.uniform_bound = 1 / std::sqrt(static_cast<float>(inputs))});
}

FusedDense arguments_of(const FusedDenseOp& op, Pass& pass) {
  return {op.prelude, pass.read(op.x), pass.read(op.weight), dropout_mask(pass, op.seeds, op.layer, op.rate)};
}

}  // namespace

Value normed_dense(const Scope& scope, Value x, Index outputs) {
  Graph& graph = scope.graph();
  return graph.add(
      FusedDenseOp{Prelude::kNorm, x, fused_weight(scope, x.width, outputs), graph.value(x.axis, outputs)});
}

Value residual_dense(const Scope& scope, Value residual, Prelude prelude, Value x, Value seeds, double rate) {
  const Index parts = prelude == Prelude::kGate ? 2 : 1;
  require_shapes(prelude != Prelude::kNorm && x.id != residual.id && x.axis == residual.axis && x.width % parts == 0,
                 "residual_dense", "needs two values with the same rows, and two halves for a gate", {residual, x});
  Graph& graph = scope.graph();
  // The masks are numbered downwards, and those of dropout() upwards, so no two are the same.
  const auto layer = ~static_cast<std::uint32_t>(std::ranges::count(graph.nodes(), FusedDenseOp::kKind, &Node::kind));
  return graph.add(FusedDenseOp{prelude, x, fused_weight(scope, x.width / parts, residual.width),
                                graph.value(x.axis, residual.width), residual, seeds, rate, layer});
}

void FusedDenseOp::forward(Pass& pass) const {
  pass.launch(FusedDenseForward{arguments_of(*this, pass), pass.read(residual), pass.write(y), pass.transposed(weight)},
              pass.work(x, y.width * weight.width));
}

void FusedDenseOp::backward(Pass& pass) const {
  pass.launch(FusedDenseBackward{arguments_of(*this, pass), prelude == Prelude::kNorm ? pass.read(y) : Input{},
                                 pass.read_gradient(y), pass.write_gradient(x), pass.write_gradient(weight),
                                 pass.write_gradient(residual)},
              pass.work(x, 2 * y.width * weight.width));
}

}  // namespace din
