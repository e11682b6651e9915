#include "models/model.h"

#include "layers/activation.h"
#include "layers/auxiliary_loss.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/gru.h"
#include "layers/pooling.h"

namespace din {
namespace {

struct Interest {
  Value vector;          // [B, W]
  Value attention;       // [N, 1], if it bears on the vector
  Value auxiliary_loss;  // [1, 1]
};

Value keys_of(const Scope& scope, const EmbeddedHistory& history) {
  if (!history.context) return history.events;
  return history.events +
         dense(history.context, dense_weights(scope, history.context.width, history.events.width, false));
}

// Deep Interest Network (Zhou et al., KDD 2018): an event counts as much as it bears on this target.
Interest pooled_interest(const Scope& scope, const ModelSpec& spec, const EmbeddedHistory& history, Value keys) {
  const Value own_keys = spread(keys);
  const Value weights = attend(scope / "attention", history.target, own_keys, spec.attention);
  return {weighted_pool(own_keys, weights), weights, {}};
}

Value evolve(const Scope& scope, const ModelSpec& spec, Value states, Value weights) {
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

// Deep Interest Evolution Network (Zhou et al., AAAI 2019): one GRU extracts an interest from each event, and learns
// to foresee the next. A second one evolves those interests, as far as they bear on this target.
Interest evolved_interest(const Scope& scope, const ModelSpec& spec, const EmbeddedHistory& history, Value keys) {
  const Value states = gru_states(scope / "extractor", keys, {}, {spec.hidden, GruCell::kGru, spec.trains_on_cudnn});
  // A negative has no context, so the click that it is set against must not have one either.
  const Value auxiliary =
      auxiliary_loss(scope / "auxiliary", states, history.events, history.negatives, spec.auxiliary);

  const Value own_states = spread(states);
  const Value projected = dense(history.target, dense_weights(scope / "query", history.target.width, spec.hidden));
  const Value weights =
      attend(scope / "attention", prelu(scope / "query_activation", projected), own_states, spec.attention);
  return {evolve(scope / "evolver", spec, own_states, weights), spec.cell == EvolvingCell::kGru ? Value{} : weights,
          auxiliary};
}

}  // namespace

ModelOutputs build_model(const Scope& model, const ModelSpec& spec, const Embedded& batch) {
  ModelOutputs outputs;
  std::vector<Value> parts = batch.features;
  for (const EmbeddedHistory& history : batch.histories) {
    const Scope scope = model / "histories" / history.name;
    const Value keys = keys_of(scope / "context", history);
    const Value total = spread(sum_pool(keys));
    parts.insert(parts.end(), {history.target, total, history.target * total});
    if (spec.type == ModelType::kDnn) continue;

    const auto interest_of = spec.type == ModelType::kDin ? pooled_interest : evolved_interest;
    const Interest interest = interest_of(scope, spec, history, keys);
    parts.push_back(interest.vector);
    if (interest.attention) outputs.attention.push_back(interest.attention);
    if (spec.has_auxiliary_loss()) outputs.auxiliary_losses.push_back(interest.auxiliary_loss);
  }
  outputs.logits = mlp(model / "head", concat(parts), spec.head, batch.seeds);
  for (const Value& residual : batch.residuals) outputs.logits = outputs.logits + residual;
  return outputs;
}

}  // namespace din
