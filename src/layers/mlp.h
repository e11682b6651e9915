#pragma once

#include <vector>

#include "core/graph.h"
#include "layers/fixed_values.h"

namespace din {

enum class Activation { kDice, kPrelu, kRelu, kSigmoid };

struct MlpSpec {
  std::vector<Index> widths{200, 80};
  Activation activation = Activation::kDice;
  double dropout = 0;  // of each layer's input
};

/// Returns the last hidden layer, [B, spec.widths.back()], of an MLP over `x` [B, W]. Only dropout reads `seeds`.
/// Parameters: `layers.I.weight` and `layers.I.bias`, and each activation's under `activations.I`.
Value hidden_layers(const Scope& scope, Value x, const MlpSpec& spec, Value seeds = {},
                    const ColumnRanges& user_columns = {});
/// Returns one output, [B, 1], from a further layer after those.
Value mlp(const Scope& scope, Value x, const MlpSpec& spec, Value seeds = {}, const ColumnRanges& user_columns = {});

}  // namespace din
