#include "core/graph.h"

#include <fmt/core.h>

#include "core/errors.h"
#include "core/pass.h"

namespace din {

Index Extents::along(Axis axis) const {
  if (axis.kind == Axis::kFixed) return axis.number;
  if (axis.kind == Axis::kRows) return axis.shared && groups > 0 ? groups : rows;
  return (is_spread(axis) ? spread_positions : positions).at(axis.number);
}

Value Graph::value(Axis axis, Index width) { return {this, value_count_++, axis, width}; }

Value Graph::variable(std::string name, std::vector<Index> shape, Variable::Role role, Variable::Start start) {
  const Value result = value(Axis::fixed(shape.size() == 2 ? shape[0] : 1), shape.back());
  variables_.push_back({result, std::move(name), std::move(shape), role, start, flat_end(role)});
  return result;
}

std::size_t Graph::constant(std::span<const std::byte> bytes) {
  const std::size_t place = constants_.size();
  constants_.insert(constants_.end(), bytes.begin(), bytes.end());
  constants_.resize(place + footprint(bytes.size()));
  return place;
}

Index Graph::flat_end(Variable::Role role) const {
  for (auto last = variables_.rbegin(); last != variables_.rend(); ++last) {
    if (last->role != role) continue;
    const auto bytes = static_cast<std::size_t>(last->value.axis.number * last->value.width) * sizeof(float);
    return last->offset + static_cast<Index>(footprint(bytes) / sizeof(float));
  }
  return 0;
}

Index Graph::flat_size(Variable::Role role) const { return round_up(flat_end(role), kFlatWidth); }

Value spread(Value shared) {
  require_shapes(shared.axis.shared && shared.axis.within < 0, "spread", "needs a value of the groups", {shared});
  const Value own = shared.graph->value({shared.axis.kind, shared.axis.number}, shared.width);
  shared.graph->add(
      {{shared}, {own}, [=](Pass& p) { p.repeat(shared, own); }, [=](Pass& p) { p.sum_repeats(shared, own); }});
  return own;
}

void require_shapes(bool holds, std::string_view operation, std::string_view rule, const std::vector<Value>& found) {
  if (holds) return;
  std::string shapes;
  for (const Value& value : found) {
    const Axis axis = value.axis;
    const std::string rows =
        axis.kind == Axis::kRows ? "B" : fmt::format("{}{}", axis.kind == Axis::kPositions ? "N" : "", axis.number);
    shapes += fmt::format(" [{}, {}]", rows, value.width);
  }
  throw ShapeError(fmt::format("{}: {}, but found{}", operation, rule, shapes));
}

}  // namespace din
