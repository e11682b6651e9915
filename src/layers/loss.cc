#include "layers/loss.h"

#include "core/pass.h"

namespace din {

Value click_loss(Value logits, Value labels, Value weights) {
  require_shapes(logits.axis == Axis::rows() && logits.width == 1 && labels.axis == Axis::rows() && labels.width == 1,
                 "click_loss", "needs logits and labels [B, 1]", {logits, labels});
  return logits.graph->add(ClickLossOp{logits, labels, weights, logits.graph->value(Axis::fixed(1), 1)});
}

void ClickLossOp::forward(Pass& pass) const {
  pass.launch(ClickLossForward{pass.read(logits), pass.read(labels), pass.read(weights), pass.write(loss)});
}

void ClickLossOp::backward(Pass& pass) const {
  pass.launch(ClickLossBackward{pass.read(logits), pass.read(labels), pass.read(weights), pass.read_gradient(loss),
                                pass.write_gradient(logits)});
}

}  // namespace din
