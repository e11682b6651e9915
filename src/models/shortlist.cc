#include "models/shortlist.h"

#include "layers/activation.h"
#include "layers/combine.h"
#include "layers/cosine.h"
#include "layers/dense.h"
#include "layers/dropout.h"
#include "layers/places.h"
#include "layers/pooling.h"

namespace din {
namespace {

/// Returns a weight between 0 and 1 for each cell of the events. It starts in proportion to 1 / (1 + place).
Value event_weights(const Scope& scope, const EmbeddedHistory& history) {
  const Index width = history.events.width;
  const Value by_place = embed_places(scope / "places", history.places, history.max_length, width, {.falls = true});
  return sigmoid(history.context ? by_place + dense_from_zero(scope / "context", history.context, width) : by_place);
}

Value weighted_sum(const Scope& scope, const ShortlistSpec& spec, const EmbeddedHistory& history) {
  return spread(sum_pool(dropout(history.events, history.seeds, spec.dropout) * event_weights(scope, history)));
}

/// The state is many times as long as an embedding, so all else joins it through one layer that starts at zero. The
/// time since the newest event decides how much of the state still holds.
Value user_vector_of_sequence(const Scope& scope, const ShortlistSpec& spec, std::span<const EmbeddedHistory> histories,
                              Values others) {
  Value user = encode_sequence(scope / "sequence", *spec.sequence, histories[0], spec.dropout);
  if (const Value waits = histories[0].sequence.waits) {
    user = user * sigmoid(dense_from_zero(scope / "waits", waits, user.width));
    others.push_back(waits);
  }
  for (const EmbeddedHistory& history : histories.subspan(1))
    others.push_back(unit_rows(weighted_sum(scope / "histories" / history.name, spec, history)));
  return unit_rows(others.empty() ? user : user + dense_from_zero(scope / "user_features", concat(others), user.width));
}

}  // namespace

Value user_vector(const Scope& scope, const ShortlistSpec& spec, std::span<const EmbeddedHistory> histories,
                  const Values& features) {
  if (spec.sequence) return user_vector_of_sequence(scope, spec, histories, features);
  const Index width = histories[0].events.width;
  Values terms;
  for (const EmbeddedHistory& history : histories) {
    const Scope own = scope / "histories" / history.name;
    const Value sum = weighted_sum(own, spec, history);
    terms.push_back(sum.width == width ? sum : dense(sum, dense_weights(own / "projection", sum.width, width, false)));
  }
  if (!features.empty()) terms.push_back(dense_from_zero(scope / "user_features", concat(features), width));
  return unit_rows(terms.size() == 1 ? terms[0] : join_parts(concat(terms), std::ssize(terms), Combine::kAdd));
}

Value item_vector(const Scope& scope, Value fields, const Values& features) {
  return unit_rows(
      features.empty() ? fields : fields + dense_from_zero(scope / "item_features", concat(features), fields.width));
}

}  // namespace din
