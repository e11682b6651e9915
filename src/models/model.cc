#include "models/model.h"

#include "layers/combine.h"
#include "layers/pooling.h"

namespace din {
namespace {

// Deep Interest Network (Zhou et al., KDD 2018): an event counts as much as it bears on this target.
Value pooled_interest(const Scope& scope, const ModelSpec& spec, const EmbeddedHistory& history) {
  const Value weights = attend(scope / "attention", history.target, history.events, spec.attention);
  return weighted_pool(history.events, weights);
}

}  // namespace

Value build_model(const Scope& model, const ModelSpec& spec, const Embedded& batch) {
  std::vector<Value> parts = batch.features;
  for (const EmbeddedHistory& history : batch.histories) {
    const Value total = sum_pool(history.events);
    parts.insert(parts.end(), {history.target, total, history.target * total});
    if (spec.type == ModelType::kDin)
      parts.push_back(pooled_interest(model / "histories" / history.name, spec, history));
  }
  return mlp(model / "head", concat(parts), spec.head);
}

}  // namespace din
