// Deep Interest Network (Zhou et al., KDD 2018): an event counts as much as it bears on this target.
#include "layers/pooling.h"
#include "models/interest.h"

namespace din {

Interest din_interest(const Scope& scope, const EmbeddedHistory& history, Value keys, const AttentionSpec& attention) {
  const Value own_keys = spread(keys);
  const Value weights = attend(scope / "attention", history.target, own_keys, attention);
  return {weighted_pool(own_keys, weights), weights, {}};
}

}  // namespace din
