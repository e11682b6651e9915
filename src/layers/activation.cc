#include "layers/activation.h"

#include "core/pass.h"

namespace din {
namespace {

Value activate(Pointwise function, Value x, Value slope) {
  require_shapes(x.axis == Axis::rows() || !slope, "activation", "needs x [B, W] for a slope", {x});
  return x.graph->add(ActivationOp{function, x, slope, x.graph->value(x.axis, x.width)});
}

}  // namespace

void ActivationOp::forward(Pass& pass) const {
  pass.launch(ActivationForward{function, pass.read(x), pass.read(slope), pass.write(y)});
}

void ActivationOp::backward(Pass& pass) const {
  pass.launch(ActivationBackward{function, pass.read(x), pass.read(slope), pass.read_gradient(y),
                                 pass.write_gradient(x), pass.write_gradient(slope)});
}

Value relu(Value x) { return activate(Pointwise::kRelu, x, {}); }

Value sigmoid(Value x) { return activate(Pointwise::kSigmoid, x, {}); }

Value prelu(const Scope& scope, Value x) {
  return activate(Pointwise::kPrelu, x, scope.parameter("weight", {x.width}, {.constant = 0.1F}));
}

}  // namespace din
