#include "layers/mixture.h"

#include "core/pass.h"

namespace din {

Value row_softmax(Value logits) {
  require_shapes(logits.axis == Axis::rows(), "row_softmax", "needs logits [B, K]", {logits});
  return logits.graph->add(RowSoftmaxOp{{logits, logits.graph->value(logits.axis, logits.width)}});
}

void RowSoftmaxOp::forward(Pass& pass) const { pass.launch(RowSoftmaxForward{pass.read(x), pass.write(y)}); }

void RowSoftmaxOp::backward(Pass& pass) const {
  pass.launch(RowSoftmaxBackward{pass.read(y), pass.read_gradient(y), pass.write_gradient(x)});
}

Value mix(Value experts, Value shares) {
  require_shapes(experts.axis == Axis::rows() && shares.axis == Axis::rows() && experts.width % shares.width == 0,
                 "mix", "needs experts [B, K * W] and shares [B, K]", {experts, shares});
  return experts.graph->add(MixOp{experts, shares, experts.graph->value(experts.axis, experts.width / shares.width)});
}

void MixOp::forward(Pass& pass) const { pass.launch(MixForward{pass.read(experts), pass.read(shares), pass.write(y)}); }

void MixOp::backward(Pass& pass) const {
  pass.launch(MixBackward{pass.read(experts), pass.read(shares), pass.read_gradient(y), pass.write_gradient(experts),
                          pass.write_gradient(shares)});
}

}  // namespace din
