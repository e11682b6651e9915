#include "layers/activation.h"

#include "core/pass.h"

namespace din {
namespace {

Value activate(Pointwise function, Value x, Value slope) {
  require_shapes(x.axis == Axis::rows(), "activation", "needs x [B, W]", {x});
  const Value y = x.graph->value(x.axis, x.width);
  x.graph->add({{x, slope},
                {y},
                [=](Pass& p) {
                  p.launch(ActivationForward{function, p.read(x), p.read(slope), p.write(y)});
                },
                [=](Pass& p) {
                  p.launch(ActivationBackward{function, p.read(x), p.read(slope), p.read_gradient(y),
                                              p.write_gradient(x), p.write_gradient(slope)});
                }});
  return y;
}

}  // namespace

Value relu(Value x) { return activate(Pointwise::kRelu, x, {}); }

Value sigmoid(Value x) { return activate(Pointwise::kSigmoid, x, {}); }

Value prelu(const Scope& scope, Value x) {
  return activate(Pointwise::kPrelu, x, scope.parameter("weight", {x.width}, {.constant = 0.1F}));
}

}  // namespace din
