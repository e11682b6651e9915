#include "layers/dice.h"

#include "core/pass.h"

namespace din {

Value dice(const Scope& scope, Value x) {
  require_shapes(x.axis == Axis::rows(), "dice", "needs x [B, W]", {x});
  const Value alpha = scope.parameter("alpha", {x.width}, {});
  const Value mean = scope.statistic("mean", x.width, 0);
  const Value variance = scope.statistic("variance", x.width, 1);
  const Value normal = x.graph->value(Axis::fixed(2), x.width);
  const Value gate = x.graph->value(x.axis, x.width);
  const Value y = x.graph->value(x.axis, x.width);
  const auto learns = [x](const Pass& p) { return p.training() && p.rows(x) > 1; };

  const auto forward = [=](Pass& p) {
    double* sums = learns(p) ? p.temporary<double>(2 * x.width) : nullptr;
    if (learns(p)) p.launch(DiceMoments{p.read(x), sums});
    p.launch(DiceForward{p.read(x), p.read(alpha), sums, p.write(mean), p.write(variance), p.write(normal),
                         p.training() ? p.write(gate) : Output{}, p.write(y)});
  };
  const auto backward = [=](Pass& p) {
    const DiceSaved saved{p.read(x), p.read(alpha), p.read(normal), p.read(gate), p.read_gradient(y)};
    auto* sums = p.temporary<double>(3 * x.width);
    p.launch(DiceSums{saved, sums});
    p.launch(DiceBackward{saved, sums, learns(p) ? 1.0 / static_cast<double>(p.rows(x)) : 0.0, p.write_gradient(x),
                          p.write_gradient(alpha)});
  };
  x.graph->add({{x, alpha}, {y}, forward, backward});
  return y;
}

}  // namespace din
