#pragma once

#include <vector>

#include "core/graph.h"

namespace din {

enum class Activation { kDice, kPrelu, kRelu, kSigmoid };

struct MlpSpec {
  std::vector<Index> widths{200, 80};
  Activation activation = Activation::kDice;
  double dropout = 0;  // of each layer's input
};

/// Hidden layers, then one logit: [B, W] gives [B, 1].
/// Parameters: `layers.I.weight` and `layers.I.bias`, and each activation's under `activations.I`.
/// Only dropout reads `seeds`.
Value mlp(const Scope& scope, Value x, const MlpSpec& spec, Value seeds = {});

}  // namespace din
