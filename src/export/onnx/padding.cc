#include "export/onnx/padding.h"

namespace din {

namespace {

using Name = OnnxGraph::Name;

/// An event at this distance is never kept.
constexpr float kOut = 0x1p30F;

}  // namespace

Padding padding_of(OnnxGraph& g, const Name& offsets, Index longest) {
  const Name ends = g.slice(offsets, 1, INT32_MAX, 0);
  const Name lengths = g.op("Min", {g.op("Sub", {ends, g.slice(offsets, 0, -1, 0)}), g.integer(longest)});
  const Name width = g.op("ReduceMax", {g.join({lengths, g.integers({1})})}, {{"keepdims", 0}});
  const Name ages = g.op("Range", {g.op("Sub", {width, g.integer(1)}), g.integer(-1), g.integer(-1)});
  const Name exists = g.op("Less", {ages, g.unsqueeze(lengths, 1)});
  const Name cells = g.unsqueeze(exists, 2);
  return {g.unsqueeze(ends, 1), g.op("Where", {exists, g.op("Sub", {g.unsqueeze(ends, 1), ages}), g.integer(0)}), cells,
          g.to_floats(cells)};
}

Name pad(OnnxGraph& g, const Name& values, const Padding& lists) {
  const Name zeros = g.op("ConstantOfShape", {g.join({g.integers({1}), g.op("Shape", {values}, {{"start", 1}})})});
  return g.op("Gather", {g.op("Concat", {zeros, values}, {{"axis", 0}}), lists.picks});
}

Name newest_of(OnnxGraph& g, const Name& values, const Padding& lists) {
  return g.op("Gather", {g.op("Mul", {values, lists.mask}), g.integer(-1)}, {{"axis", 1}});
}

Name embedding_distances(OnnxGraph& g, const Name& target, const Name& events, const Name& projections,
                         const Padding& lists) {
  const auto code = [&](const Name& x) {
    if (!projections.empty()) return g.to_floats(g.op("Greater", {g.op("MatMul", {x, projections}), g.number(0)}));
    return g.op("Div",
                {x, g.op("Max", {g.op("ReduceL2", {x}, {{"axes", OnnxGraph::Integers{-1}}}), g.number(1e-30F)})});
  };
  const OnnxGraph::Names both{pad(g, code(events), lists), g.unsqueeze(code(target), 1)};
  if (!projections.empty()) return g.sum(g.op("Abs", {g.op("Sub", both)}), -1);
  const Name steps = g.op("Mul", {g.sum(g.op("Mul", both), -1), g.number(-0x1p28F)});
  return g.op("Mul", {g.op("Sign", {steps}), g.op("Floor", {g.op("Abs", {steps})})});
}

Name category_distances(OnnxGraph& g, const Name& target, const Name& events, const Padding& lists) {
  const Name padded = g.op("Gather", {g.op("Pad", {events, g.integers({1, 0, 0, 0})}), lists.picks});
  const Name gaps = g.op("Abs", {g.op("Sub", {padded, g.unsqueeze(target, 1)})});
  const Name differs = g.op("Greater", {g.sum(gaps, 2), g.integer(0)});
  return g.op("Where", {differs, g.number(kOut), g.number(0)});
}

Padding nearest(OnnxGraph& g, Name distances, const Padding& lists, Index top) {
  const Name exists = g.op("Squeeze", {lists.exists, g.integers({2})});
  const Name is_long = g.op("Greater", {g.op("ReduceSum", {g.to_integers(exists), g.integers({1})}), g.integer(top)});
  distances = g.op("Where", {exists, g.op("Mul", {distances, g.to_floats(is_long)}), g.number(kOut)});
  const Name width = g.op("Shape", {exists}, {{"start", 1}});
  const Name newest = g.op("Sub", {width, g.integer(1)});
  const Name ages = g.op("Range", {g.op("Squeeze", {newest}), g.integer(-1), g.integer(-1)});
  const Name count = g.op("Min", {width, g.integers({top})});
  // Some runtimes have only 32-bit integers, or break ties in TopK as they like. So the events are ranked by small keys
  // that all differ: their age, plus one width if they tie with the last one kept, or two if they are not to be kept.
  const Name last = g.op("ReduceMax", {g.smallest(distances, count)}, {{"axes", OnnxGraph::Integers{1}}});
  const Name is_out =
      g.op("Or", {g.op("Greater", {distances, last}), g.op("GreaterOrEqual", {distances, g.number(kOut)})});
  const Name tier = g.op("Where", {is_out, g.integer(2), g.to_integers(g.op("Equal", {distances, last}))});
  const Name best = g.smallest(g.op("Add", {g.op("Mul", {tier, width}), ages}), count);
  const Name is_kept = g.op("Less", {best, g.op("Mul", {width, g.integer(2)})});
  const Name places =
      g.smallest(g.op("Where", {is_kept, g.op("Sub", {newest, g.op("Mod", {best, width})}), g.integer(-1)}), count);
  const Name kept = g.op("GreaterOrEqual", {places, g.integer(0)});
  const Name cells = g.unsqueeze(kept, 2);
  return {lists.ends, g.op("Mul", {g.op("GatherElements", {lists.picks, places}, {{"axis", 1}}), g.to_integers(kept)}),
          cells, g.to_floats(cells)};
}

}  // namespace din
