#include "core/graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/errors.h"
#include "core/pass.h"

namespace din {

Index Extents::along(Axis axis) const {
  if (axis.kind == Axis::kFixed) return axis.number;
  if (axis.kind == Axis::kRows) return axis.shared && groups > 0 ? groups : rows;
  return (is_spread(axis) ? spread_positions : positions).at(axis.number);
}

Value Graph::value(Axis axis, Index width) { return {this, value_count_++, axis, width}; }

Value Graph::input(std::string name, Axis axis, Index width, GraphInput::Source source, Index task) {
  return inputs_.emplace_back(GraphInput{std::move(name), value(axis, width), source, task}).value;
}

Value Graph::variable(std::string name, std::vector<Index> shape, Variable::Role role, Variable::Start start) {
  if (shares_variables_) return variable_named(name).value;
  if (!places_of_variables_.emplace(name, variables_.size()).second)
    throw ShapeError(fmt::format("two variables are named {}", name));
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

Values Graph::outputs(GraphOutput::Role role) const {
  Values values;
  for (const GraphOutput& output : outputs_) {
    if (output.role == role) values.push_back(output.value);
  }
  return values;
}

std::vector<const Node*> Graph::nodes_for(const Values& results, const std::vector<bool>& known) const {
  std::vector<bool> is_needed(value_count_);
  const auto need = [&](const Values& values) {
    for (const Value& value : values) {
      if (value && (known.empty() || !known[value.id])) is_needed[value.id] = true;
    }
  };
  need(results);
  std::vector<const Node*> needed;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (std::none_of(node->results.begin(), node->results.end(), [&](Value value) { return is_needed[value.id]; }))
      continue;
    need(node->inputs);
    needed.push_back(&*node);
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

Value spread(Value shared) {
  require_shapes(shared.axis.shared && shared.axis.within < 0, "spread", "needs a value of the groups", {shared});
  return shared.graph->add(SpreadOp{shared, shared.graph->value({shared.axis.kind, shared.axis.number}, shared.width)});
}

void SpreadOp::forward(Pass& pass) const { pass.repeat(shared, own); }
void SpreadOp::backward(Pass& pass) const { pass.sum_repeats(shared, own); }

std::vector<std::string> describe_graph(const Graph& graph, const Values& results) {
  std::vector<std::string> names(graph.value_count());
  for (const Variable& variable : graph.variables()) names[variable.value.id] = variable.name;
  for (const GraphInput& input : graph.inputs()) names[input.value.id] = "<" + input.name + ">";
  std::vector<std::string> lines;
  for (const Node* node : graph.nodes_for(results)) {
    std::vector<std::string> inputs;
    for (const Value& input : node->inputs) {
      if (input) inputs.push_back(fmt::format("{}:{}", names[input.id], input.width));
    }
    for (std::size_t at = 0; at < node->results.size(); ++at)
      names[node->results[at].id] = fmt::format("%{}.{}", lines.size(), at);
    lines.push_back(fmt::format("{}{}{}({}):{}", node->kind, node->attributes.empty() ? "" : " ", node->attributes,
                                fmt::join(inputs, ", "), node->results[0].width));
  }
  return lines;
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
