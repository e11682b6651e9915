// The shortlist head: one vector for the user and one for each item, so that a matrix product ranks a catalogue.
#pragma once

#include <vector>

#include "layers/catalogue_loss.h"
#include "models/encoder.h"

namespace din {

struct ShortlistSpec {
  double temperature = 0.08;
  double dropout = 0.3;                  // of the events' vectors
  Index sample = 2048;                   // the most items in a step's softmax
  std::optional<SequenceSpec> sequence;  // the encoder of its first history, which is otherwise pooled

  Index candidates = 100;  // that a ranker gets
  double ranker_weight = 1;

  /// If so, the log has impressions, and the ranker's heads are the tasks' own. Otherwise every event is a click, and
  /// the ranker learns to correct the shortlist's logit.
  bool is_beside_tasks = false;
  /// It reads the histories from this one on. If that is not 0, they are its own, and the ranker reads only the others.
  Index first_history = 0;
};

/// Returns the user's vector [B, E], of unit length: the events' sum, each weighted by its place and its context, plus
/// a projection of the `features`. A sequence encoder's state takes the place of the first history's sum. E is the
/// width of the first history's events.
Value user_vector(const Scope& scope, const ShortlistSpec& spec, std::span<const EmbeddedHistory> histories,
                  const Values& features);

/// Returns the items' vectors, of unit length, from their fields [R, E] and any other features of theirs.
Value item_vector(const Scope& scope, Value fields, const Values& features);

}  // namespace din
