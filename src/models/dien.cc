// Deep Interest Evolution Network (Zhou et al., AAAI 2019): one GRU extracts an interest from each event, and learns
// to foresee the next. A second one evolves those interests, as far as they bear on this target.
#include "layers/activation.h"
#include "layers/auxiliary_loss.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/gru.h"
#include "models/interest.h"

namespace din {

namespace {

Value evolve(const Scope& scope, const DienSpec& spec, Value states, Value weights) {
  const auto run = [&](Value x, Value attention, GruCell cell) {
    return gru_last_state(scope, x, attention, {spec.hidden, cell});
  };
  switch (spec.cell) {
    case EvolvingCell::kAugru:
      return run(states, weights, GruCell::kAugru);
    case EvolvingCell::kAlibaba:
      return run(states, weights, GruCell::kAlibaba);
    case EvolvingCell::kAgru:
      return run(states, weights, GruCell::kAgru);
    case EvolvingCell::kAigru:
      return run(scale_rows(states, weights), {}, GruCell::kGru);
    case EvolvingCell::kGru:
      break;
  }
  return run(states, {}, GruCell::kGru);
}

}  // namespace

Interest dien_interest(const Scope& scope, const EmbeddedHistory& history, Value keys, const AttentionSpec& attention,
                       const DienSpec& spec) {
  const Value states = gru_states(scope / "extractor", keys, {}, {spec.hidden, GruCell::kGru, spec.trains_on_cudnn});
  // A negative has no context, so the click that it is set against must not have one either.
  const Value auxiliary =
      auxiliary_loss(scope / "auxiliary", states, history.events, history.negatives, spec.auxiliary);

  const Value own_states = spread(states);
  const Value projected = dense(history.target, dense_weights(scope / "query", history.target.width, spec.hidden));
  const Value weights =
      attend(scope / "attention", prelu(scope / "query_activation", projected), own_states, attention);
  return {evolve(scope / "evolver", spec, own_states, weights), spec.cell == EvolvingCell::kGru ? Value{} : weights,
          auxiliary};
}

}  // namespace din
