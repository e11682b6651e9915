#include "layers/dropout.h"

#include "core/pass.h"

namespace din {

Value dropout(Value x, Value seeds, double rate, std::uint32_t layer) {
  if (rate == 0) return x;
  require_shapes(x.axis == Axis::rows() && seeds.axis == Axis::rows() && seeds.width == 1, "dropout",
                 "needs x [B, W] and seeds [B, 1]", {x, seeds});
  const Value y = x.graph->value(x.axis, x.width);
  const auto mask = [=](Pass& p, Input from, Gradient to) {
    const double chance = p.training() ? rate : 0;
    p.launch(ApplyMask{reinterpret_cast<const std::uint32_t*>(p.read(seeds).data), layer, threshold_for(chance),
                       static_cast<float>(1 / (1 - chance)), from, to});
  };
  x.graph->add({{x, seeds},
                {y},
                [=](Pass& p) { mask(p, p.read(x), {p.write(y)}); },
                [=](Pass& p) { mask(p, p.read_gradient(y), p.write_gradient(x)); }});
  return y;
}

}  // namespace din
