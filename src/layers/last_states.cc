#include "layers/last_states.h"

#include "core/pass.h"

namespace din {

Value last_states(Value states, Value last_events, Value known) {
  require_shapes(
      states.axis.kind == Axis::kPositions && last_events.axis == Axis::rows() && known.width == states.width,
      "last_states", "needs states [N, E], positions [B, 1] and known states [B, E]", {states, last_events, known});
  return states.graph->add(LastStatesOp{states, last_events, known, states.graph->value(Axis::rows(), states.width)});
}

void LastStatesOp::forward(Pass& pass) const {
  pass.launch(LastStatesForward{reinterpret_cast<const std::int32_t*>(pass.read(last_events).data), pass.read(states),
                                pass.training() ? Input{} : pass.read(known), pass.write(y)});
}

void LastStatesOp::backward(Pass& pass) const {
  pass.read_gradient(states);  // This sets it to zero if nothing has reached it yet.
  pass.launch(LastStatesBackward{reinterpret_cast<const std::int32_t*>(pass.read(last_events).data),
                                 pass.read_gradient(y), pass.write_gradient(states)});
}

}  // namespace din
