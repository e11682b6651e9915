// The ways to turn a history into the user's interest in a target.
#pragma once

#include <string>

#include "layers/attention.h"

namespace din {

/// Rows with the same histories form a group, and N counts each group's events once.
struct EmbeddedHistory {
  std::string name;
  Value target;   // [B, E]
  Value events;   // [N, E]
  Value context;  // [N, W]: the fields that only past events have, if any
  Value places;   // [N, 1], as embed_places() takes them, if the model reads them
  Index max_length = 0;
  bool learns_positions = false;
  Value seeds;      // [N, 1], for a shortlist's dropout
  Value negatives;  // [N, E]. Only DIEN's auxiliary loss reads them.
};

struct Interest {
  Value vector;          // [B, W]
  Value attention;       // [N, 1], if it bears on the vector
  Value auxiliary_loss;  // [1, 1], if there is one
};

enum class EvolvingCell { kAugru, kAlibaba, kAgru, kAigru, kGru };

struct DienSpec {
  Index hidden = 36;
  EvolvingCell cell = EvolvingCell::kAugru;
  std::vector<Index> auxiliary{100, 50};
  double auxiliary_weight = 1;
  double negative_exponent = 1;
  bool trains_on_cudnn = false;
};

// In both, `keys` [N, E] are the events with their context and places added.
Interest din_interest(const Scope& scope, const EmbeddedHistory& history, Value keys, const AttentionSpec& attention);
Interest dien_interest(const Scope& scope, const EmbeddedHistory& history, Value keys, const AttentionSpec& attention,
                       const DienSpec& spec);

}  // namespace din
