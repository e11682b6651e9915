#include "layers/dropout.h"

#include "core/pass.h"

namespace din {

DropoutMask dropout_mask(Pass& pass, Value seeds, std::uint32_t layer, double rate) {
  const double chance = pass.training() ? rate : 0;
  return {reinterpret_cast<const std::uint32_t*>(pass.read(seeds).data), layer, threshold_for(chance),
          static_cast<float>(1 / (1 - chance))};
}

Value dropout(Value x, Value seeds, double rate) {
  if (rate == 0) return x;
  require_shapes(x.axis == seeds.axis && seeds.width == 1, "dropout", "needs a seed for each row", {x, seeds});
  Graph& graph = *x.graph;
  std::uint32_t layer = 0;
  for (const Node& node : graph.nodes()) layer += node.kind == DropoutOp::kKind ? 1 : 0;
  return graph.add(DropoutOp{rate, layer, x, seeds, graph.value(x.axis, x.width)});
}

void DropoutOp::forward(Pass& pass) const {
  pass.launch(ApplyMask{dropout_mask(pass, seeds, layer, rate), pass.read(x), {pass.write(y)}});
}

void DropoutOp::backward(Pass& pass) const {
  pass.launch(ApplyMask{dropout_mask(pass, seeds, layer, rate), pass.read_gradient(y), pass.write_gradient(x)});
}

}  // namespace din
