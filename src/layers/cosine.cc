#include "layers/cosine.h"

namespace din {

Value unit_rows(Value x, float length) {
  return x.graph->add(UnitRowsOp{{x, x.graph->value(x.axis, x.width)}, length});
}

void UnitRowsOp::forward(Pass& pass) const { pass.launch(UnitRowsForward{pass.read(x), pass.write(y), length}); }

void UnitRowsOp::backward(Pass& pass) const {
  pass.launch(UnitRowsBackward{pass.read(x), pass.read_gradient(y), pass.write_gradient(x), length});
}

Value cosine_logit(Value a, Value b, double temperature) {
  require_shapes(a.axis == b.axis && a.width == b.width, "cosine_logit", "needs two values of one shape", {a, b});
  return a.graph->add(CosineLogitOp{{a, b, a.graph->value(a.axis, 1)}, static_cast<float>(1 / temperature)});
}

void CosineLogitOp::forward(Pass& pass) const {
  pass.launch(CosineLogitForward{scale, pass.read(a), pass.read(b), pass.write(y)});
}

}  // namespace din
