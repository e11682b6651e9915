#include "layers/dice.h"

#include "core/pass.h"

namespace din {
namespace {

bool uses_batch_statistics(const Pass& pass) { return pass.training() && pass.statistic_rows() > 1; }

}  // namespace

Value dice(const Scope& scope, Value x) {
  require_shapes(x.axis == Axis::rows(), "dice", "needs x [B, W]", {x});
  Graph& graph = *x.graph;
  return graph.add(DiceOp{x, scope.parameter("alpha", {x.width}, {}), scope.statistic("mean", x.width, 0),
                          scope.statistic("variance", x.width, 1), graph.value(Axis::fixed(2), x.width),
                          graph.value(x.axis, x.width), graph.value(x.axis, x.width)});
}

void DiceOp::forward(Pass& pass) const {
  double* sums = nullptr;
  if (uses_batch_statistics(pass)) {
    sums = pass.temporary<double>(2 * x.width);
    pass.launch(DiceMoments{pass.read(x), sums});
    pass.complete_sums(sums, 2 * x.width);
  }
  pass.launch(DiceForward{pass.read(x), pass.read(alpha), sums, pass.statistic_rows(), pass.write(mean),
                          pass.write(variance), pass.write(normal), pass.training() ? pass.write(gate) : Output{},
                          pass.write(y)});
}

void DiceOp::backward(Pass& pass) const {
  const DiceSaved saved{pass.read(x), pass.read(alpha), pass.read(normal), pass.read(gate), pass.read_gradient(y)};
  auto* sums = pass.temporary<double>(3 * x.width);
  pass.launch(DiceSums{saved, sums});
  // The third row of sums is alpha's gradient, which the ranks add up with all other gradients.
  if (uses_batch_statistics(pass)) pass.complete_sums(sums, 2 * x.width);
  const bool row_counts = uses_batch_statistics(pass) && !pass.stands_in();
  const double share = row_counts ? 1.0 / static_cast<double>(pass.statistic_rows()) : 0.0;
  pass.launch(DiceBackward{saved, sums, share, pass.write_gradient(x), pass.write_gradient(alpha)});
}

}  // namespace din
