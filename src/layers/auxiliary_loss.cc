#include "layers/auxiliary_loss.h"

#include <fmt/format.h>

#include "core/pass.h"
#include "layers/compiled_shapes.h"

namespace din {

Value auxiliary_loss(const Scope& scope, Value states, Value events, Value negatives,
                     const std::vector<Index>& widths) {
  require_shapes(states.axis.kind == Axis::kPositions && events.axis == states.axis && negatives.axis == states.axis &&
                     negatives.width == events.width,
                 "auxiliary_loss", "needs states [N, H], and events and negatives [N, E]", {states, events, negatives});
  states.graph->note({fmt::format("{} (states of {}, events of {}, layers [{}])", scope.name(), states.width,
                                  events.width, fmt::join(widths, ", ")),
                      is_among(kAuxiliaryShapes, mlp_shape(states.width, events.width, widths))});
  const DenseWeights first =
      dense_weights(scope / "layers" / 0, states.width + events.width, widths.empty() ? 1 : widths[0]);
  const TileMlpWeights mlp(scope, first, widths);
  const Value loss = states.graph->value(Axis::fixed(1), 1);
  const auto backward = [=](Pass& p) {
    const auto so_far = [&](Value value) -> Output {
      p.read_gradient(value);  // zero, if there is none yet
      return p.write_gradient(value);
    };
    p.launch(AuxiliaryLoss{p.indexed_segments(states), p.read(states), p.read(events), p.read(negatives), mlp.read(p),
                           p.read_gradient(loss), p.write(loss), so_far(states), so_far(events), so_far(negatives),
                           mlp.write_gradients(p)});
  };
  states.graph->add({mlp.with({states, events, negatives}), {loss}, [](Pass&) {}, backward});
  return loss;
}

}  // namespace din
