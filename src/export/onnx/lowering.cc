#include "export/onnx/lowering.h"

#include <algorithm>

namespace din {

Lowering::Lowering(OnnxGraph& onnx, OnnxInputs& inputs, const LoadedModel& model)
    : onnx_(onnx), inputs_(inputs), model_(model) {
  const Graph& graph = model.network.graph();
  for (const Variable& variable : graph.variables()) variables_[variable.value.id] = &variable;
  for (const GraphInput& input : graph.inputs()) graph_inputs_[input.value.id] = &input;
  for (const Node& node : graph.nodes()) {
    for (const Value& result : node.results) producers_[result.id] = &node;
  }
}

Lowering::Lowered Lowering::get(Value value) {
  if (lowered_.contains(value.id)) return lowered_.at(value.id);
  if (variables_.contains(value.id)) {
    set(value, {onnx_.weight(model_.file.tensors().at(variables_.at(value.id)->name))});
  } else if (graph_inputs_.contains(value.id)) {
    set(value, lower_input(*graph_inputs_.at(value.id)));
  } else {
    lower_node(*producers_.at(value.id), *this);
  }
  return lowered_.at(value.id);
}

Lowering::Name Lowering::padded(Value value) {
  const Lowered own = get(value);
  return own.is_padded ? own.name : pad(onnx_, own.name, lists_of(value));
}

std::pair<OnnxGraph::Names, bool> Lowering::alike(const Values& values) {
  const bool is_padded = std::any_of(values.begin(), values.end(), [&](Value value) { return get(value).is_padded; });
  OnnxGraph::Names names;
  for (const Value& value : values) names.push_back(is_padded ? padded(value) : get(value).name);
  return {names, is_padded};
}

Lowering::Lowered Lowering::lower_input(const GraphInput& input) {
  for (const Lookup& lookup : model_.network.lookups()) {
    if (lookup.value.id == input.value.id) return {inputs_.embeddings(lookup)};
  }
  for (const NumberInput& number : model_.network.numbers()) {
    if (number.value.id == input.value.id) return {inputs_.numbers(number)};
  }
  if (input.source == GraphInput::kGaps || input.source == GraphInput::kWaits) return lower_durations(input);
  if (input.source != GraphInput::kPlaces) throw std::logic_error("no score can depend on " + input.name);
  const Padding& lists = lists_of(input.value);
  const Name exists = onnx_.op("Squeeze", {lists.exists, onnx_.integers({2})});
  return {onnx_.op("Where", {exists, onnx_.op("Sub", {lists.ends, lists.picks}), onnx_.integer(0)}), true};
}

Lowering::Lowered Lowering::lower_durations(const GraphInput& input) {
  const Network::Sequence& sequence = *model_.network.sequence();
  const Padding& lists = padding(sequence.history);
  const Name ages = pad(onnx_, onnx_.unsqueeze(inputs_.numbers_of(sequence.history, sequence.age_field), 1), lists);
  const Name steps = onnx_.to_floats(onnx_.doubles({kDurationSteps.begin(), kDurationSteps.end()}));
  const auto in_steps = [&](const Name& seconds) {
    return onnx_.to_floats(onnx_.op("GreaterOrEqual", {seconds, steps}));
  };
  if (input.source == GraphInput::kWaits) return {for_each_row(newest_of(onnx_, in_steps(ages), lists))};
  const auto of_event_before = [&](const Name& x) {
    return onnx_.slice(onnx_.op("Pad", {x, onnx_.integers({0, 1, 0, 0, 0, 0})}), 0, -1, 1);
  };
  return {onnx_.op("Mul", {in_steps(onnx_.op("Sub", {of_event_before(ages), ages})), of_event_before(lists.mask)}),
          true};
}

const Padding& Lowering::padding(Index list) {
  if (paddings_.contains(list)) return paddings_.at(list);
  for (const Lookup& lookup : model_.network.lookups()) {
    if (lookup.is_bag() && lookup.value.axis.number == list)
      return paddings_[list] = padding_of(onnx_, inputs_.bag_offsets(lookup), INT32_MAX);
  }
  const Padding whole =
      padding_of(onnx_, inputs_.history_offsets(list), model_.config.schema.histories[list].max_length);
  const Network::Search* search = model_.network.search(list);
  return paddings_[list] = search != nullptr ? retrieve(list, *search, whole) : whole;
}

Padding Lowering::retrieve(Index history, const Network::Search& search, const Padding& lists) {
  const RetrievalSpec& spec = search.spec;
  Name distances;
  if (spec.type == RetrievalSpec::kCategory) {
    const Name target = inputs_.table_rows(Axis::rows(), search.first_target + spec.field);
    distances = category_distances(onnx_, target, inputs_.table_rows(Axis::positions(history), spec.field), lists);
  } else {
    const Name target = get(search.target).name;
    const Name events = get(search.events).name;
    distances =
        embedding_distances(onnx_, target, events, search.projections ? get(search.projections).name : "", lists);
  }
  return nearest(onnx_, distances, lists, spec.top);
}

}  // namespace din
