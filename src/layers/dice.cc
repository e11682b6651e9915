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
  const auto learns = [](const Pass& p) { return p.training() && p.statistic_rows() > 1; };

  const auto forward = [=](Pass& p) {
    double* sums = learns(p) ? p.temporary<double>(2 * x.width) : nullptr;
    if (learns(p)) {
      p.launch(DiceMoments{p.read(x), sums});
      p.complete_sums(sums, 2 * x.width);
    }
    p.launch(DiceForward{p.read(x), p.read(alpha), sums, p.statistic_rows(), p.write(mean), p.write(variance),
                         p.write(normal), p.training() ? p.write(gate) : Output{}, p.write(y)});
  };
  const auto backward = [=](Pass& p) {
    const DiceSaved saved{p.read(x), p.read(alpha), p.read(normal), p.read(gate), p.read_gradient(y)};
    auto* sums = p.temporary<double>(3 * x.width);
    p.launch(DiceSums{saved, sums});
    if (learns(p)) p.complete_sums(sums, 2 * x.width);  // alpha's gradient travels with the others
    const double share = learns(p) && !p.stands_in() ? 1.0 / static_cast<double>(p.statistic_rows()) : 0.0;
    p.launch(DiceBackward{saved, sums, share, p.write_gradient(x), p.write_gradient(alpha)});
  };
  x.graph->add({{x, alpha}, {y}, forward, backward});
  return y;
}

}  // namespace din
