// Deep Interest Evolution Network (Zhou et al., AAAI 2019): one GRU extracts an interest from each event, and learns
// to foresee the next. A second one evolves those interests, as far as they bear on this target.
#include "core/log.h"
#include "data/rows/schema.h"
#include "io/section.h"
#include "layers/activation.h"
#include "layers/auxiliary_loss.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/gru.h"
#include "models/encoder.h"

namespace din {

namespace {

enum class EvolvingCell { kAugru, kAlibaba, kAgru, kAigru, kGru };

struct DienSpec {
  AttentionSpec attention;
  Index hidden = 36;
  EvolvingCell cell = EvolvingCell::kAugru;
  std::vector<Index> auxiliary{100, 50};
  double auxiliary_weight = 1;
  bool trains_on_cudnn = false;
};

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

Values encode_dien(const Scope& scope, const EmbeddedHistory& history, Value keys, const DienSpec& spec) {
  Values parts = pool_history(history, keys);
  const Value states = gru_states(scope / "extractor", keys, {}, {spec.hidden, GruCell::kGru, spec.trains_on_cudnn});
  // A negative has no context, so the click that it is set against must not have one either.
  const Value auxiliary =
      auxiliary_loss(scope / "auxiliary", states, history.events, history.negatives, spec.auxiliary);
  if (spec.auxiliary_weight > 0)
    scope.graph().add_objective({"auxiliary", auxiliary, spec.auxiliary_weight, Objective::kHelper, history.number});

  const Value own_states = spread(states);
  const Value projected = dense(history.target, dense_weights(scope / "query", history.target.width, spec.hidden));
  const Value weights =
      attend(scope / "attention", prelu(scope / "query_activation", projected), own_states, spec.attention);
  if (spec.cell != EvolvingCell::kGru) scope.graph().add_output({history.name, weights, GraphOutput::kAttention});
  parts.push_back(evolve(scope / "evolver", spec, own_states, weights));
  return parts;
}

std::optional<double> read_negative_exponent(const EncoderKeys& config, const DienSpec& spec) {
  const auto samples = [](const HistorySpec& history) { return history.negatives.empty(); };
  if (spec.auxiliary_weight == 0 || std::ranges::none_of(config.histories, samples)) {
    config.model.unused({"negative_exponent"}, "no negatives are sampled");
    return std::nullopt;
  }
  for (const HistorySpec& history : config.histories) {
    if (!samples(history) || std::ranges::count(history.events, InputColumn::kId, &InputColumn::kind) > 0) continue;
    config.model.refuse(
        "auxiliary_weight",
        fmt::format("needs negatives, but history {} has only pooled fields, which name no item.\n  Add a "
                    "field with the item's id, or set the weight to 0.",
                    quote(history.name)));
  }
  return config.model.number("negative_exponent", 1, {0, 4});
}

HistoryEncoder read_dien(const EncoderKeys& config) {
  const Section& model = config.model;
  DienSpec spec{read_attention(model)};
  if (!spec.attention.softmax)
    model.refuse("softmax",
                 "cannot be false for dien: weights outside 0 to 1 make its state diverge.\n  Leave it out.");
  spec.hidden = model.integer("hidden", spec.hidden, {1, 8192});
  spec.cell = model.choice("cell", {"augru", "alibaba", "agru", "aigru", "gru"}, spec.cell);
  spec.auxiliary = read_event_mlp(model, "auxiliary", spec.auxiliary);
  spec.auxiliary_weight = model.number("auxiliary_weight", spec.auxiliary_weight);
  spec.trains_on_cudnn = config.train.boolean("cudnn", spec.trains_on_cudnn);
  return {[spec](const Scope& scope, const EmbeddedHistory& history, Value keys) {
            return encode_dien(scope, history, keys, spec);
          },
          read_negative_exponent(config, spec), spec.trains_on_cudnn};
}

}  // namespace

EncoderType dien_encoder() {
  return {
      .read = read_dien,
      .model_keys = {"attention", "softmax", "hidden", "cell", "auxiliary", "auxiliary_weight", "negative_exponent"},
      .train_keys = {"cudnn"},
      .reads_negatives = true};
}

}  // namespace din
