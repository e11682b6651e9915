#include "layers/mlp.h"

#include "layers/activation.h"
#include "layers/dense.h"
#include "layers/dice.h"

namespace din {
namespace {

Value activate(const Scope& scope, Value x, Activation activation) {
  if (activation == Activation::kDice) return dice(scope, x);
  if (activation == Activation::kPrelu) return prelu(scope, x);
  return activation == Activation::kRelu ? relu(x) : sigmoid(x);
}

}  // namespace

Value mlp(const Scope& scope, Value x, const MlpSpec& spec) {
  for (std::size_t layer = 0; layer < spec.widths.size(); ++layer) {
    x = dense(x, dense_weights(scope / "layers" / layer, x.width, spec.widths[layer]));
    x = activate(scope / "activations" / layer, x, spec.activation);
  }
  return dense(x, dense_weights(scope / "layers" / spec.widths.size(), x.width, 1));
}

}  // namespace din
