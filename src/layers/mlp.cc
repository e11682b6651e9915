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

Value mlp(const Scope& scope, Value x, const MlpSpec& spec, Value seeds) {
  const auto layer_of = [&](std::size_t layer, Index width) {
    return dense(dropout(x, seeds, spec.dropout, static_cast<std::uint32_t>(layer)),
                 dense_weights(scope / "layers" / layer, x.width, width));
  };
  for (std::size_t layer = 0; layer < spec.widths.size(); ++layer) {
    x = activate(scope / "activations" / layer, layer_of(layer, spec.widths[layer]), spec.activation);
  }
  return layer_of(spec.widths.size(), 1);
}

}  // namespace din
