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

/// The weights start at zero, since standardised numbers would drown out new embeddings.
Value project(const Scope& scope, Value x, Index width) {
  return dense(x, {scope.parameter("weight", {width, x.width}, {})});
}

/// Returns a weight between 0 and 1 for each cell of the events. It starts in proportion to 1 / (1 + place).
Value event_weights(const Scope& scope, const EmbeddedHistory& history) {
  const Index width = history.events.width;
  const Value by_place = embed_places(scope / "places", history.places, history.max_length, width, {.falls = true});
  return sigmoid(history.context ? by_place + project(scope / "context", history.context, width) : by_place);
}

}  // namespace

Value user_vector(const Scope& scope, const ShortlistSpec& spec, std::span<const EmbeddedHistory> histories,
                  const Values& features) {
  const Index width = histories[0].events.width;
  Values terms;
  for (const EmbeddedHistory& history : histories) {
    const Scope own = scope / "histories" / history.name;
    const Value sum =
        spread(sum_pool(dropout(history.events, history.seeds, spec.dropout) * event_weights(own, history)));
    terms.push_back(sum.width == width ? sum : dense(sum, dense_weights(own / "projection", sum.width, width, false)));
  }
  if (!features.empty()) terms.push_back(project(scope / "user_features", concat(features), width));
  return unit_rows(terms.size() == 1 ? terms[0] : join_parts(concat(terms), std::ssize(terms), Combine::kAdd));
}

Value item_vector(const Scope& scope, Value fields, const Values& features) {
  return unit_rows(features.empty() ? fields
                                    : fields + project(scope / "item_features", concat(features), fields.width));
}

}  // namespace din
