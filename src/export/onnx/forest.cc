#include "export/onnx/forest.h"

#include <algorithm>
#include <cfloat>

namespace din {
namespace {

/// The field of each item, as a vector of `T`.
template <class T, class Items, class Field>
std::vector<T> column_of(const Items& items, const Field& field) {
  std::vector<T> values;
  for (const auto& item : items) values.push_back(static_cast<T>(std::invoke(field, item)));
  return values;
}

OnnxGraph::Name codes_of(OnnxGraph& g, const Forest::Column& column, const OnnxGraph::Name& names) {
  std::map<std::string, Index> codes;
  for (const auto& [name, code] : column.categories) codes[name] = code;
  for (const auto& [name, code] : column.categories) {  // the other spellings that din reads
    if (name == "true") codes.insert({{"True", code}, {"TRUE", code}});
    if (name == "false") codes.insert({{"False", code}, {"FALSE", code}});
    if (name.find_first_not_of("-0123456789") == std::string::npos) codes.insert({name + ".0", code});
  }
  codes[""] = -1;
  const auto found =
      g.op("LabelEncoder", {names},
           {{"keys_strings", column_of<std::string>(codes, [](const auto& entry) { return entry.first; })},
            {"values_int64s", column_of<Index>(codes, [](const auto& entry) { return entry.second; })},
            {"default_int64", std::isnan(column.unknown) ? -1 : static_cast<Index>(column.unknown)}});
  return g.op("Where", {g.op("Less", {found, g.integer(0)}), g.doubles({NAN}),
                        g.op("Cast", {found}, {{"to", onnx::TensorProto::DOUBLE}})});
}

/// [B, slots]
OnnxGraph::Name slots_of(OnnxGraph& g, const PackedForest& packed, const OnnxGraph::Name& columns) {
  const auto x =
      g.op("Gather", {columns, g.integers(column_of<Index>(packed.slots, &ForestSlot::column))}, {{"axis", 1}});
  const auto least = column_of<double>(
      packed.slots, [](const ForestSlot& slot) { return slot.zero_is_missing ? ForestSlot::kZero : -1; });
  const auto is_there = g.op("Greater", {g.op("Abs", {x}), g.doubles(least)});  // and so not NaN
  return g.op("Where", {is_there, x, g.doubles(column_of<double>(packed.slots, &ForestSlot::missing))});
}

}  // namespace

OnnxGraph::Name forest_columns_in_onnx(OnnxGraph& g, const Forest& forest, OnnxGraph::Names inputs) {
  for (std::size_t at = 0; at < inputs.size(); ++at) {
    if (!forest.columns[at].categories.empty()) inputs[at] = codes_of(g, forest.columns[at], inputs[at]);
    inputs[at] = g.unsqueeze(inputs[at], 1);
  }
  return g.join(inputs);
}

OnnxGraph::Name walk_in_onnx(OnnxGraph& g, const PackedForest& packed, const OnnxGraph::Name& columns) {
  const auto slots = slots_of(g, packed, columns);
  const auto of_nodes = [&](const auto& field) { return g.integers(column_of<Index>(packed.nodes, field)); };
  const auto slot = of_nodes(&ForestNode::slot_number);
  const auto left = of_nodes(&ForestNode::left);
  // With a set, only a missing value that goes right passes the threshold.
  const auto threshold = g.doubles(column_of<double>(
      packed.nodes, [](const ForestNode& node) { return node.has_set() ? DBL_MAX : node.threshold; }));
  const bool has_sets = !packed.sets.empty();
  OnnxGraph::Integers members{0};
  for (std::size_t bit = 0; bit < 32 * packed.sets.size(); ++bit)
    members.push_back(packed.sets[bit / 32] >> bit % 32 & 1);
  const auto member = has_sets ? g.integers(members) : "";
  const auto first =
      has_sets ? of_nodes([](const ForestNode& node) { return node.has_set() ? 1 + Index{32} * node.set[0] : 0; }) : "";
  const auto bits = has_sets
                        ? g.doubles(column_of<double>(
                              packed.nodes, [](const ForestNode& node) { return node.has_set() ? node.set[1] : 0; }))
                        : "";

  const auto shape = g.op("Concat", {g.op("Shape", {slots}, {{"end", 1}}), g.integers({1})}, {{"axis", 0}});
  auto at = g.op("Expand", {g.integers(column_of<Index>(packed.trees, &ForestTree::root)), shape});
  for (Index level = std::max(1, std::ranges::max(packed.trees, {}, &ForestTree::depth).depth); level > 0; --level) {
    const auto own = [&](const OnnxGraph::Name& values) { return g.op("Gather", {values, at}); };
    const auto x = g.op("GatherElements", {slots, own(slot)}, {{"axis", 1}});
    auto step = g.to_integers(g.op("Greater", {x, own(threshold)}));
    if (has_sets) {
      const auto inside = g.op("And", {g.op("GreaterOrEqual", {x, g.doubles({0})}), g.op("Less", {x, own(bits)})});
      const auto place = g.op("Add", {own(first), g.to_integers(g.op("Where", {inside, x, g.doubles({0})}))});
      step = g.op("Add", {step, g.op("Gather", {member, g.op("Mul", {place, g.to_integers(inside)})})});
    }
    at = g.op("Add", {own(left), step});
  }
  return at;
}

}  // namespace din
