// Each kind of operation in ONNX's standard ones. Their formulas stand in the headers of layers/.
#include "export/onnx/forest.h"
#include "export/onnx/lowering.h"
#include "layers/activation.h"
#include "layers/attention.h"
#include "layers/causal_attention.h"
#include "layers/combine.h"
#include "layers/cosine.h"
#include "layers/dice.h"
#include "layers/dropout.h"
#include "layers/forest.h"
#include "layers/fused_dense.h"
#include "layers/gru.h"
#include "layers/last_states.h"
#include "layers/mixture.h"
#include "layers/numbers.h"
#include "layers/places.h"
#include "layers/pooling.h"

namespace din {

namespace {

using Name = OnnxGraph::Name;
using Lowered = Lowering::Lowered;

Name apply_dense(Lowering& from, const Name& x, const DenseWeights& weights) {
  OnnxGraph& g = from.onnx();
  // A weight of one row may be saved as a vector.
  const Name weight = g.op("Reshape", {from.get(weights.weight).name, g.integers({-1, weights.weight.width})});
  const Name product = g.op("MatMul", {x, g.op("Transpose", {weight})});
  return weights.bias ? g.op("Add", {product, from.get(weights.bias).name}) : product;
}

Lowered lower(const SpreadOp& op, Lowering& from, OnnxGraph&) {
  return op.own.axis == Axis::rows() ? Lowered{from.for_each_row(from.get(op.shared).name)} : from.get(op.shared);
}
Lowered lower(const DropoutOp& op, Lowering& from, OnnxGraph&) { return from.get(op.x); }

Lowered lower(const DenseOp& op, Lowering& from, OnnxGraph&) {
  const Lowered x = from.get(op.x);
  return {apply_dense(from, x.name, op.weights), x.is_padded};
}

Lowered lower(const ActivationOp& op, Lowering& from, OnnxGraph& g) {
  const auto [x, is_padded] = from.get(op.x);
  if (op.function == Pointwise::kPrelu) return {g.op("PRelu", {x, from.get(op.slope).name})};
  return {g.op(op.function == Pointwise::kRelu ? "Relu" : "Sigmoid", {x}), is_padded};
}

Name row_products(OnnxGraph& g, const Name& a, const Name& b) {
  return g.op("ReduceSum", {g.op("Mul", {a, b}), g.integers({-1})});
}

Lowered lower(const UnitRowsOp& op, Lowering& from, OnnxGraph& g) {
  const auto [x, is_padded] = from.get(op.x);
  const Name unit =
      g.op("Div", {x, g.op("Sqrt", {g.op("Add", {row_products(g, x, x), g.number(kLeastSquaredLength)})})});
  return {op.length == 1 ? unit : g.op("Mul", {unit, g.number(op.length)}), is_padded};
}

Lowered lower(const CosineLogitOp& op, Lowering& from, OnnxGraph& g) {
  const Name users = from.get(op.a).name;
  const Name cosines = row_products(g, users, from.get(op.b).name);
  return {g.op("Mul", {g.op("Sub", {cosines, g.number(1)}), g.number(op.scale)})};
}

Lowered lower(const DiceOp& op, Lowering& from, OnnxGraph& g) {
  const Name x = from.get(op.x).name;
  const Name deviation = g.op("Sqrt", {g.op("Add", {from.get(op.variance).name, g.number(1e-8F)})});
  const Name gate = g.op("Sigmoid", {g.op("Div", {g.op("Sub", {x, from.get(op.mean).name}), deviation})});
  return {
      g.op("Mul", {x, g.op("Add", {gate, g.op("Mul", {g.op("Sub", {g.number(1), gate}), from.get(op.alpha).name})})})};
}

Lowered lower(const AddOp& op, Lowering& from, OnnxGraph& g) {
  const auto [terms, is_padded] = from.alike({op.a, op.b});
  return {g.op("Add", terms), is_padded};
}

Lowered lower(const MultiplyOp& op, Lowering& from, OnnxGraph& g) {
  const auto [factors, is_padded] = from.alike({op.a, op.b});
  return {g.op("Mul", factors), is_padded};
}

Lowered lower(const ConcatOp& op, Lowering& from, OnnxGraph& g) {
  const auto [parts, is_padded] = from.alike(op.parts);
  return {g.join(parts), is_padded};
}

Lowered lower(const JoinOp& op, Lowering& from, OnnxGraph& g) {
  const Lowered x = from.get(op.x);
  Name y = g.slice(x.name, 0, op.y.width);
  for (Index first = op.y.width; first < op.x.width; first += op.y.width) {
    const Name part = g.slice(x.name, first, first + op.y.width);
    y = g.op("Add", {y, op.multiplies ? g.op("Mul", {y, part}) : part});
  }
  return {y, x.is_padded};
}

Lowered lower(const PoolOp& op, Lowering& from, OnnxGraph& g) {
  const Name mask = from.lists_of(op.values).mask;
  const Name weights = op.weights ? g.op("Mul", {from.padded(op.weights), mask}) : mask;
  const Name values = from.padded(op.values);
  if (op.weights && from.has_one_history() && op.values.axis.within < 0)
    return {g.op("Squeeze",
                 {g.op("MatMul", {g.op("Transpose", {weights}, {{"perm", OnnxGraph::Integers{0, 2, 1}}}), values}),
                  g.integers({1})})};
  const bool has_zeros_in_padding = !op.weights && !from.get(op.values).is_padded;
  const Name sum = g.sum(has_zeros_in_padding ? values : g.op("Mul", {values, weights}), 1);
  return {op.takes_mean ? g.op("Div", {sum, g.op("Max", {g.sum(mask, 1), g.number(1)})}) : sum};
}

Lowered lower(const ListSoftmaxOp& op, Lowering& from, OnnxGraph& g) {
  const Name scores = g.op("Where", {from.lists_of(op.scores).exists, from.padded(op.scores), g.number(-1e30F)});
  return {g.op("Softmax", {scores}, {{"axis", 1}}), true};
}

Lowered lower(const FoldOp& op, Lowering& from, OnnxGraph& g) {
  const Index width = op.for_query.width;
  const auto block = [&](Index index) { return g.slice(from.get(op.weight).name, index * width, (index + 1) * width); };
  from.set(op.for_position, {g.join({g.op("Sub", {block(1), block(2)}), block(3)})});
  return {g.op("Add", {block(0), block(2)})};
}

/// Returns the first layer's terms [B, T, H] for keys [1, T, E]. The weights of the products q * k are multiplied by
/// the keys once, so one matrix product then serves all rows and events.
Name terms_of_one_history(const AttentionOp& op, const Name& keys, Lowering& from, OnnxGraph& g) {
  const Value first = op.mlp.layers()[0].weight;
  const Index width = op.query.width;
  const Name weight = g.op("Transpose", {from.get(first).name});
  const Name by_event = g.op("Mul", {g.op("Transpose", {keys}, {{"perm", OnnxGraph::Integers{2, 1, 0}}}),
                                     g.unsqueeze(g.slice(weight, width, 2 * width, 0), 1)});
  const Name products = g.op("MatMul", {from.get(op.query).name, g.op("Reshape", {by_event, g.integers({width, -1})})});
  return g.op("Add", {g.op("Reshape", {products, g.integers({0, -1, first.axis.number})}),
                      g.op("MatMul", {keys, g.slice(weight, 0, width, 0)})});
}

Lowered lower(const AttentionOp& op, Lowering& from, OnnxGraph& g) {
  const Name keys = from.padded(op.keys);
  const std::vector<DenseWeights>& layers = op.mlp.layers();
  const Name terms =
      from.has_one_history()
          ? terms_of_one_history(op, keys, from, g)
          : apply_dense(from, g.join({keys, g.op("Mul", {g.unsqueeze(from.get(op.query).name, 1), keys})}), layers[0]);
  Name x = g.op("Add", {terms, g.unsqueeze(from.get(op.row_terms).name, 1)});
  for (std::size_t layer = 1; layer < layers.size(); ++layer)
    x = apply_dense(from, g.op("Sigmoid", {x}), layers[layer]);
  return {x, true};
}

Lowered lower(const FusedDenseOp& op, Lowering& from, OnnxGraph& g) {
  const Index width = op.weight.width;
  Name x = from.padded(op.x);
  if (op.prelude == Prelude::kNorm) {
    const Name mean_square = g.op("Div", {row_products(g, x, x), g.number(static_cast<float>(width))});
    x = g.op("Div", {x, g.op("Sqrt", {g.op("Add", {mean_square, g.number(kNormEpsilon)})})});
  } else if (op.prelude == Prelude::kGate) {
    const Name gate = g.slice(x, 0, width);
    x = g.op("Mul", {g.op("Mul", {gate, g.op("Sigmoid", {gate})}), g.slice(x, width, 2 * width)});
  }
  const Name product = apply_dense(from, x, {op.weight});
  return {op.residual ? g.op("Add", {product, from.padded(op.residual)}) : product, true};
}

Lowered lower(const CausalAttentionOp& op, Lowering& from, OnnxGraph& g) {
  const Index heads = op.by_distance.width;
  const Index head_width = op.y.width / heads;
  const Name qkv = from.padded(op.qkv);
  const auto permuted = [&](const Name& x, const OnnxGraph::Integers& axes) {
    return g.op("Transpose", {x}, {{"perm", axes}});
  };
  const auto part = [&](Index index, const OnnxGraph::Integers& axes) {
    const Name columns = g.slice(qkv, index * op.y.width, (index + 1) * op.y.width);
    return permuted(g.op("Reshape", {columns, g.integers({0, 0, heads, head_width})}), axes);
  };
  const Name events = g.op("Range", {g.integer(0), g.op("Gather", {g.op("Shape", {qkv}), g.integer(1)}), g.integer(1)});
  const Name distances = g.op("Sub", {g.unsqueeze(events, 1), events});
  const Name biases = g.op("Gather", {from.get(op.by_distance).name, g.op("Abs", {distances})});
  const Name products = g.op("MatMul", {part(0, {0, 2, 1, 3}), part(1, {0, 2, 3, 1})});
  const Name logits = g.op("Add", {g.op("Div", {products, g.number(std::sqrt(static_cast<float>(head_width)))}),
                                   permuted(biases, {2, 0, 1})});
  const Name key_exists = g.unsqueeze(permuted(from.lists_of(op.qkv).exists, {0, 2, 1}), 1);
  const Name is_seen = g.op("And", {key_exists, g.op("GreaterOrEqual", {distances, g.integer(0)})});
  const Name weights = g.op("Softmax", {g.op("Where", {is_seen, logits, g.number(-1e30F)})}, {{"axis", -1}});
  const Name mixed = permuted(g.op("MatMul", {weights, part(2, {0, 2, 1, 3})}), {0, 2, 1, 3});
  return {g.op("Reshape", {mixed, g.integers({0, 0, op.y.width})}), true};
}

Lowered lower(const LastStatesOp& op, Lowering& from, OnnxGraph& g) {
  return {from.for_each_row(newest_of(g, from.padded(op.states), from.lists_of(op.states)))};
}

/// The candidate's share of the next state is `base + slope * update`. This returns those two, which are zero in the
/// padding, so that the state stays zero there.
std::pair<Name, Name> share_of_candidate(const GruOp& op, Lowering& from, OnnxGraph& g) {
  const Name one = from.lists_of(op.x).mask;
  if (op.spec.cell == GruCell::kGru) return {one, g.op("Neg", {one})};
  const Name attention = g.op("Mul", {from.padded(op.attention), one});
  if (op.spec.cell == GruCell::kAlibaba) return {one, g.op("Sub", {attention, one})};
  const Name zero = g.op("Sub", {one, one});
  return op.spec.cell == GruCell::kAugru ? std::pair(zero, attention) : std::pair(attention, zero);
}

Lowered lower(const GruOp& op, Lowering& from, OnnxGraph& g) {
  const Index hidden = op.spec.hidden;
  const Name x = from.padded(op.x);
  const auto [base, slope] = share_of_candidate(op, from, g);
  Name start = g.op("ConstantOfShape", {g.join({g.op("Shape", {x}, {{"end", 1}}), g.integers({hidden})})});
  if (!op.x.axis.shared) start = from.for_each_row(start);
  const Name state_weight = g.op("Transpose", {from.get(op.state.weight).name});
  const Name state_bias = from.get(op.state.bias).name;
  const auto take_step = [&](const Name& state, const OnnxGraph::Names& step) {
    const auto third = [&](const Name& all, Index index) { return g.slice(all, index * hidden, (index + 1) * hidden); };
    const auto state_layer = [&](const Name& h) {
      return g.op("Add", {g.op("MatMul", {h, state_weight}), state_bias});
    };
    const Name from_state = state_layer(state);
    const auto gate = [&](Index index) {
      return g.op("Sigmoid", {g.op("Add", {third(step[0], index), third(from_state, index)})});
    };
    const Name recalled = op.spec.cell == GruCell::kAlibaba ? third(state_layer(g.op("Mul", {gate(0), state})), 2)
                                                            : g.op("Mul", {gate(0), third(from_state, 2)});
    const Name candidate = g.op("Tanh", {g.op("Add", {third(step[0], 2), recalled})});
    const Name share = g.op("Add", {step[1], g.op("Mul", {step[2], gate(1)})});
    return g.op("Add", {state, g.op("Mul", {share, g.op("Sub", {candidate, state})})});
  };
  const auto [last, states] = g.scan(start, {apply_dense(from, x, op.input), base, slope}, take_step);
  return op.last ? Lowered{last} : Lowered{states, true};
}

Name signed_logs(OnnxGraph& g, const Name& x) {
  const Name size = g.op("Cast", {g.op("Abs", {x})}, {{"to", onnx::TensorProto::DOUBLE}});
  return g.op("Mul", {g.op("Sign", {x}), g.to_floats(g.op("Log", {g.op("Add", {size, g.doubles({1})})}))});
}

Name tame_outliers(OnnxGraph& g, const Name& x, Outliers outliers) {
  const auto clip = [&](float size) { return g.op("Clip", {x, g.number(-size), g.number(size)}); };
  Name near = clip(kOutlier);
  if (outliers == Outliers::kClip) return near;
  return g.op("Add", {near, signed_logs(g, g.op("Sub", {clip(largest_standardised(outliers)), near}))});
}

Name encode_number(const EncodeNumbersOp::Number& number, Outliers outliers, Name x, Lowering& from, OnnxGraph& g) {
  const Name missing = g.op("IsNaN", {x});
  if (number.edges) {
    const Name passed =
        g.op("ReduceSum", {g.to_floats(g.op("GreaterOrEqual", {x, from.get(number.edges).name})), g.integers({1})});
    const Name buckets =
        g.op("Range", {g.number(0), g.number(static_cast<float>(number.edges.width + 1)), g.number(1)});
    x = g.to_floats(g.op("Equal", {passed, buckets}));
  } else {
    if (number.takes_log) x = signed_logs(g, x);
    const Name deviation = from.get(number.deviation).name;
    x = tame_outliers(g, g.op("Div", {g.op("Sub", {x, from.get(number.mean).name}), deviation}), outliers);
    x = g.op("Where", {g.op("Equal", {deviation, g.number(0)}), g.number(0), x});
  }
  return g.join({g.op("Where", {missing, g.number(0), x}), g.to_floats(missing)});
}

Lowered lower(const EncodeNumbersOp& op, Lowering& from, OnnxGraph& g) {
  const Name x = from.get(op.x).name;
  Index column = 0;
  for (const EncodeNumbersOp::Run& run : op.runs) {
    OnnxGraph::Names parts;
    for (const EncodeNumbersOp::Number& number : run.numbers) {
      parts.push_back(encode_number(number, op.outliers, g.slice(x, column, column + 1), from, g));
      ++column;
    }
    from.set(run.y, {g.join(parts)});
  }
  return from.get(op.runs[0].y);
}

Lowered lower(const ForestMarginOp& op, Lowering& from, OnnxGraph& g) {
  const PackedForest& forest = op.forest.packed;
  std::vector<double> values;
  for (const ForestLeaf& leaf : forest.leaves) values.push_back(leaf.value);
  const Name reached = g.op("Gather", {g.doubles(values), walk_in_onnx(g, forest, from.get(op.x).name)});
  return {g.to_floats(g.op("Add", {g.op("ReduceSum", {reached, g.integers({1})}), g.doubles({forest.base})}))};
}

Lowered lower(const ForestLeavesOp& op, Lowering& from, OnnxGraph& g) {
  OnnxGraph::Integers numbers;
  for (const ForestLeaf& leaf : op.forest.packed.leaves) numbers.push_back(leaf.number);
  const Name reached = g.op("Gather", {g.integers(numbers), walk_in_onnx(g, op.forest.packed, from.get(op.x).name)});
  return {g.op("Mul", {g.sum(g.op("Gather", {from.get(op.weight).name, reached}), 1), g.number(op.scale())})};
}

Lowered lower(const EmbedPlacesOp& op, Lowering& from, OnnxGraph& g) {
  return {g.op("Gather", {from.get(op.weight).name, from.get(op.places).name}), true};
}

Lowered lower(const RowSoftmaxOp& op, Lowering& from, OnnxGraph& g) {
  return {g.op("Softmax", {from.get(op.x).name}, {{"axis", 1}})};
}

Lowered lower(const MixOp& op, Lowering& from, OnnxGraph& g) {
  const Name experts = g.op("Reshape", {from.get(op.experts).name, g.integers({-1, op.shares.width, op.y.width})});
  return {g.sum(g.op("Mul", {experts, g.unsqueeze(from.get(op.shares).name, 2)}), 1)};
}

template <class Op>
bool lowers_as(const Node& node, Lowering& lowering) {
  const Op* op = node.as<Op>();
  if (op != nullptr) lowering.set(node.results[0], lower(*op, lowering, lowering.onnx()));
  return op != nullptr;
}

template <class... Ops>
bool lowers_as_any(const Node& node, Lowering& lowering) {
  return (lowers_as<Ops>(node, lowering) || ...);
}

}  // namespace

void lower_node(const Node& node, Lowering& lowering) {
  if (!lowers_as_any<SpreadOp, DropoutOp, DenseOp, ActivationOp, DiceOp, AddOp, MultiplyOp, ConcatOp, JoinOp, PoolOp,
                     ListSoftmaxOp, FoldOp, AttentionOp, GruOp, EncodeNumbersOp, ForestMarginOp, ForestLeavesOp,
                     EmbedPlacesOp, RowSoftmaxOp, MixOp, UnitRowsOp, CosineLogitOp, FusedDenseOp, CausalAttentionOp,
                     LastStatesOp>(node, lowering))
    throw std::logic_error("ONNX has no form of the operation " + std::string(node.kind));
}

}  // namespace din
