// Deep Interest Network (Zhou et al., KDD 2018): an event counts as much as it bears on this target.
#include "layers/pooling.h"
#include "models/encoder.h"

namespace din {
namespace {

HistoryEncoder read_din(const EncoderKeys& config) {
  return {[attention = read_attention(config.model)](const Scope& scope, const EmbeddedHistory& history, Value keys) {
    Values parts = pool_history(history, keys);
    const Value own_keys = spread(keys);
    const Value weights = attend(scope / "attention", history.target, own_keys, attention);
    scope.graph().add_output({history.name, weights, GraphOutput::kAttention});
    parts.push_back(weighted_pool(own_keys, weights));
    return parts;
  }};
}

}  // namespace

EncoderType din_encoder() { return {.read = read_din, .model_keys = {"attention", "softmax"}}; }

}  // namespace din
