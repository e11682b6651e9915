#include "layers/loss.h"

#include "core/pass.h"

namespace din {

Value click_loss(Value logits, Value labels, Value weights) {
  require_shapes(logits.axis == Axis::rows() && logits.width == 1 && labels.axis == Axis::rows() && labels.width == 1,
                 "click_loss", "needs logits and labels [B, 1]", {logits, labels});
  const Value loss = logits.graph->value(Axis::fixed(1), 1);
  logits.graph->add({{logits, labels, weights},
                     {loss},
                     [=](Pass& p) {
                       p.launch(ClickLossForward{p.read(logits), p.read(labels), p.read(weights), p.write(loss)});
                     },
                     [=](Pass& p) {
                       p.launch(ClickLossBackward{p.read(logits), p.read(labels), p.read(weights),
                                                  p.read_gradient(loss), p.write_gradient(logits)});
                     }});
  return loss;
}

}  // namespace din
