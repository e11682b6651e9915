#include "models/sequence.h"

#include "layers/causal_attention.h"
#include "layers/combine.h"
#include "layers/cosine.h"
#include "layers/dense.h"
#include "layers/fused_dense.h"
#include "layers/last_states.h"
#include "models/encoder.h"

namespace din {

Value encode_sequence(const Scope& scope, const SequenceSpec& spec, const EmbeddedHistory& history,
                      double dropout_rate) {
  const Index width = history.events.width;
  Value x = unit_rows(history.events, std::sqrt(static_cast<float>(width)));
  Values context{history.context, history.sequence.gaps};
  std::erase_if(context, [](Value value) { return !value; });
  if (!context.empty()) x = x + dense_from_zero(scope / "context", concat(context), width);
  x = dropout(x, history.seeds, dropout_rate);
  for (Index index = 0; index < spec.layers; ++index) {
    const Scope layer = scope / "layers" / index;
    const Value qkv = normed_dense(layer / "qkv", x, 3 * spec.heads * spec.head_width);
    const Value mixed = causal_attention(layer / "attention", qkv, spec.heads, history.max_length);
    x = residual_dense(layer / "out", x, Prelude::kNone, mixed, history.seeds, spec.dropout);
    const Value hidden = normed_dense(layer / "up", x, 2 * spec.hidden);
    x = residual_dense(layer / "down", x, Prelude::kGate, hidden, history.seeds, spec.dropout);
  }
  const Value states = last_states(x, history.sequence.last_events, history.sequence.known_states);
  scope.graph().add_output({history.name, states, GraphOutput::kSequenceState});
  return states;
}

}  // namespace din
