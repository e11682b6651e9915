#include "layers/mlp.h"

#include "layers/activation.h"
#include "layers/dense.h"
#include "layers/dice.h"
#include "layers/dropout.h"

namespace din {
namespace {

Value activate(const Scope& scope, Value x, Activation activation) {
  if (activation == Activation::kDice) return dice(scope, x);
  if (activation == Activation::kPrelu) return prelu(scope, x);
  return activation == Activation::kRelu ? relu(x) : sigmoid(x);
}

}  // namespace

Value hidden_layers(const Scope& scope, Value x, const MlpSpec& spec, Value seeds, const ColumnRanges& user_columns) {
  for (std::size_t layer = 0; layer < spec.widths.size(); ++layer) {
    const DenseWeights weights = dense_weights(scope / "layers" / layer, x.width, spec.widths[layer]);
    x = activate(scope / "activations" / layer,
                 dense(dropout(x, seeds, spec.dropout), weights, layer == 0 ? user_columns : ColumnRanges()),
                 spec.activation);
  }
  return x;
}

Value mlp(const Scope& scope, Value x, const MlpSpec& spec, Value seeds, const ColumnRanges& user_columns) {
  const Value hidden = hidden_layers(scope, x, spec, seeds, user_columns);
  return dense(dropout(hidden, seeds, spec.dropout),
               dense_weights(scope / "layers" / spec.widths.size(), hidden.width, 1));
}

}  // namespace din
