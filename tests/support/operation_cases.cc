#include "support/operation_cases.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>

#include "layers/activation.h"
#include "layers/auxiliary_loss.h"
#include "layers/catalogue_loss.h"
#include "layers/causal_attention.h"
#include "layers/combine.h"
#include "layers/cosine.h"
#include "layers/dense.h"
#include "layers/dice.h"
#include "layers/fused_dense.h"
#include "layers/gru.h"
#include "layers/loss.h"
#include "layers/mixture.h"
#include "layers/pooling.h"
#include "layers/task_losses.h"

namespace din::test {
namespace {

using plain::Lengths;
using plain::Tensors;

const Axis kRows = Axis::rows();
const Axis kPositions = Axis::positions(0);

/// Empty histories first, last and in between; one that ends exactly with a tile; the default maximum.
const Lengths kMixed{0, 1, 63, 0, 0, 100, 2, 33, 7, 0};

OperationCase on_rows(const std::string& kind, Index rows, Index width, decltype(OperationCase::build) build,
                      decltype(OperationCase::twin) twin) {
  return {fmt::format("{}_{}x{}", kind, rows, width),
          Lengths(rows),
          {{"x", kRows, width}},
          std::move(build),
          std::move(twin)};
}

OperationCase dense_case(Index rows, Index inputs, Index outputs) {
  return on_rows(
      fmt::format("dense{}", outputs), rows, inputs,
      [=](const Scope& scope, NamedValues& in) { return dense(in["x"], dense_weights(scope, inputs, outputs)); },
      [](const Tensors& t, const Lengths&, bool) { return plain::dense(t, "", t.at("x")); });
}

OperationCase rectifier_case(bool learned, Index rows, Index width) {
  return on_rows(
      learned ? "prelu" : "relu", rows, width,
      [=](const Scope& scope, NamedValues& in) { return learned ? prelu(scope, in["x"]) : relu(in["x"]); },
      [](const Tensors& t, const Lengths&, bool) { return plain::rectify(t, "", t.at("x")); });
}

OperationCase unit_rows_case(Index rows, Index width) {
  return on_rows(
      "unit_rows", rows, width, [](const Scope&, NamedValues& in) { return unit_rows(in["x"]); },
      [](const Tensors& t, const Lengths&, bool) { return plain::unit_rows(t.at("x")); });
}

OperationCase sigmoid_of_positions_case() {
  return {"sigmoid_of_positions",
          kMixed,
          {{"x", kPositions, 19}},
          [](const Scope&, NamedValues& in) { return sigmoid(in["x"]); },
          [](const Tensors& t, const Lengths&, bool) { return plain::sigmoid(t.at("x")); }};
}

OperationCase product_case(const std::string& name, Axis axis, const std::string& other) {
  return {name,
          kMixed,
          {{"a", axis, 19}, {"b", axis, 19}},
          [=](const Scope&, NamedValues& in) { return in["a"] * in[other]; },
          [=](const Tensors& t, const Lengths&, bool) { return plain::multiply(t.at("a"), t.at(other)); }};
}

OperationCase sum_case(const std::string& name, Axis axis, const std::string& other) {
  return {name,
          kMixed,
          {{"a", axis, 19}, {"b", axis, 19}},
          [=](const Scope&, NamedValues& in) { return in["a"] + in[other]; },
          [=](const Tensors& t, const Lengths&, bool) { return plain::add(t.at("a"), t.at(other)); }};
}

OperationCase join_case(const std::string& name, Axis axis, Combine combine) {
  return {name,
          kMixed,
          {{"a", axis, 19}, {"b", axis, 19}, {"c", axis, 19}},
          [=](const Scope&, NamedValues& in) {
            return join_parts(concat({in["a"], in["b"], in["c"]}), 3, combine);
          },
          [=](const Tensors& t, const Lengths&, bool) {
            return plain::join({t.at("a"), t.at("b"), t.at("c")}, combine == Combine::kMul);
          }};
}

OperationCase concat_case(const std::string& name, Axis axis, const std::vector<Index>& widths) {
  std::vector<OperationInput> inputs;
  for (const Index width : widths) inputs.push_back({fmt::format("part{:02}", inputs.size()), axis, width});
  const auto in_order = [](const auto& named) {
    std::vector<typename std::decay_t<decltype(named)>::mapped_type> parts;
    for (const auto& [key, part] : named) parts.push_back(part);
    return parts;
  };
  return {name, kMixed, inputs, [=](const Scope&, NamedValues& in) { return concat(in_order(in)); },
          [=](const Tensors& t, const Lengths&, bool) { return plain::concat(in_order(t)); }};
}

OperationCase sum_pool_case(const std::string& name, const Lengths& lengths, Index width) {
  return {name,
          lengths,
          {{"x", kPositions, width}},
          [](const Scope&, NamedValues& in) { return sum_pool(in["x"]); },
          [](const Tensors& t, const Lengths& l, bool) { return plain::sum_pool(t.at("x"), l); }};
}

OperationCase mean_pool_case() {
  return {"mean_pool",
          kMixed,
          {{"x", kPositions, 19}},
          [](const Scope&, NamedValues& in) { return mean_pool(in["x"]); },
          [](const Tensors& t, const Lengths& l, bool) { return plain::mean_pool(t.at("x"), l); }};
}

OperationCase projection_case() {
  return {
      "projection_added_to_positions",
      kMixed,
      {{"a", kPositions, 19}, {"b", kPositions, 5}},
      [](const Scope& scope, NamedValues& in) { return in["a"] + dense(in["b"], dense_weights(scope, 5, 19, false)); },
      [](const Tensors& t, const Lengths&, bool) { return plain::add(t.at("a"), plain::dense(t, "", t.at("b"))); }};
}

OperationCase weighted_loss_case() {
  return {"weighted_loss",
          Lengths(301),
          {{"x", kRows, 1}, {"labels", kRows, 1, false}, {"weights", kRows, 1, false}},
          [](const Scope&, NamedValues& in) { return click_loss(in["x"], in["labels"], in["weights"]); },
          [](const Tensors& t, const Lengths&, bool) {
            return plain::click_loss(t.at("x"), t.at("labels"), t.at("weights"));
          }};
}

OperationCase weighted_pool_case(const std::string& name, const Lengths& lengths, Index width) {
  return {name,
          lengths,
          {{"x", kPositions, width}, {"weights", kPositions, 1}},
          [](const Scope&, NamedValues& in) { return weighted_pool(in["x"], in["weights"]); },
          [](const Tensors& t, const Lengths& l, bool) { return plain::weighted_pool(t.at("x"), t.at("weights"), l); }};
}

OperationCase scale_case(Index width) {
  return {"scale_rows",
          kMixed,
          {{"x", kPositions, width}, {"factors", kPositions, 1}},
          [](const Scope&, NamedValues& in) { return scale_rows(in["x"], in["factors"]); },
          [](const Tensors& t, const Lengths&, bool) { return plain::scale_rows(t.at("x"), t.at("factors")); }};
}

OperationCase mixture_case(Index rows, Index experts, Index width) {
  return {fmt::format("mixture_of_{}_{}x{}", experts, rows, width),
          Lengths(rows),
          {{"experts", kRows, experts * width}, {"logits", kRows, experts}},
          [](const Scope&, NamedValues& in) { return mix(in["experts"], row_softmax(in["logits"])); },
          [](const Tensors& t, const Lengths&, bool) {
            return plain::mix(t.at("experts"), plain::row_softmax(t.at("logits")));
          }};
}

OperationCase product_logit_case() {
  return {"product_logit",
          Lengths(301),
          {{"a", kRows, 1}, {"b", kRows, 1}},
          [](const Scope&, NamedValues& in) { return product_logit(in["a"], in["b"]); },
          [](const Tensors& t, const Lengths&, bool) { return plain::product_logit(t.at("a"), t.at("b")); }};
}

/// A statistic that is named `variance` is drawn positive.
OperationCase regression_case(bool is_huber) {
  return {is_huber ? "huber_loss" : "squared_loss",
          Lengths(301),
          {{"x", kRows, 1}, {"targets", kRows, 1, false}, {"weights", kRows, 1, false}},
          [=](const Scope& scope, NamedValues& in) {
            return regression_loss(in["x"], in["targets"], in["weights"], scope.statistic("variance", 1, 1), is_huber);
          },
          [=](const Tensors& t, const Lengths&, bool) {
            return plain::regression_loss(t.at("x"), t.at("targets"), t.at("weights"), t.at("variance")(0, 0),
                                          is_huber);
          }};
}

/// About half of the rows start a request.
OperationCase request_loss_case(Index rows) {
  return {fmt::format("request_loss_{}", rows),
          Lengths(rows),
          {{"x", kRows, 1}, {"labels", kRows, 1, false}, {"starts", kRows, 1, false}},
          [](const Scope&, NamedValues& in) { return request_loss(in["x"], in["labels"], {}, in["starts"]); },
          [=](const Tensors& t, const Lengths&, bool) {
            std::vector<Index> requests;
            for (Index row = 0; row < rows; ++row)
              requests.push_back(row == 0 || t.at("starts")(row, 0) > 0 ? row : requests.back());
            return plain::request_loss(t.at("x"), t.at("labels"), {rows, 1, std::vector<double>(rows, 1)}, requests);
          }};
}

std::vector<OperationCase> sequence_cases() {
  return {
      fused_dense_case(Prelude::kNorm, kMixed, 5, 19),
      fused_dense_case(Prelude::kNorm, {3, 0, 8}, 70, 67),
      fused_dense_case(Prelude::kNorm, {0, 0}, 3, 2),
      fused_dense_case(Prelude::kNone, kMixed, 17, 3),
      fused_dense_case(Prelude::kGate, kMixed, 9, 18),
      fused_dense_case(Prelude::kGate, {3, 0, 8}, 67, 70),
      causal_attention_case(kMixed, 2, 3),
      causal_attention_case({0, 0}, 1, 2),
      causal_attention_case({130, 64, 1}, 1, 5),
      causal_attention_case({2, 9}, 3, kWidestHead),
  };
}

}  // namespace

Lengths many_short(Index rows, Index longest) {
  Lengths lengths;
  Random random(3, "lengths");
  for (Index row = 0; row < rows; ++row) lengths.push_back(random.below(longest + 1));
  return lengths;
}

/// The inputs are drawn from the normal distribution, so the slots are -1 or among the first few, and half of any
/// weights are 0. With weights there are past slots too, which are the bits of such numbers.
OperationCase catalogue_loss_case(Index rows, Index rows_a_click, Index items, Index width, bool has_weights) {
  const Axis sample = Axis::fixed(items);
  const auto build = [=](const Scope&, NamedValues& in) {
    const Value weights = has_weights ? relu(in["weights"]) : Value{};
    return catalogue_loss(
        unit_rows(in["users"]), unit_rows(in["targets"]),
        {unit_rows(in["items"]), in["corrections"], in["own"], weights, has_weights ? in["past"] : Value{}}, 0.2,
        rows_a_click);
  };
  const auto twin = [=](const Tensors& t, const Lengths&, bool) {
    const auto is_rival = [&](Index row, Index item) {
      const auto past = std::bit_cast<std::uint32_t>(static_cast<float>(t.at("past")(row, item / 32)));
      return std::floor(t.at("own")(row, 0)) != static_cast<double>(item) &&
             (!has_weights || (past >> item % 32) % 2 == 0);
    };
    return plain::catalogue_loss(plain::unit_rows(t.at("users")), plain::unit_rows(t.at("targets")),
                                 plain::unit_rows(t.at("items")), t.at("corrections"), 0.2, rows_a_click, is_rival,
                                 [&](Index row) { return has_weights ? std::max(t.at("weights")(row, 0), 0.0) : 1; });
  };
  return {fmt::format("catalogue_loss_{}x{}", rows, items),
          Lengths(rows),
          {{"users", kRows, width},
           {"targets", kRows, width},
           {"items", sample, width},
           {"corrections", sample, 1, false},
           {"own", kRows, 1, false},
           {"past", kRows, PastSlots::words_for(items), false},
           {"weights", kRows, 1, false}},
          build,
          twin,
          false};
}

OperationCase fused_dense_case(Prelude prelude, const Lengths& lengths, Index inputs, Index outputs) {
  const std::string kind = std::array{"residual", "normed", "gated"}[static_cast<int>(prelude)];
  OperationCase result{fmt::format("{}_dense_{}x{}_of_{}", kind, inputs, outputs, lengths.size()),
                       lengths,
                       {{"x", kPositions, prelude == Prelude::kGate ? 2 * inputs : inputs}}};
  if (prelude != Prelude::kNorm) result.inputs.push_back({"residual", kPositions, outputs});
  result.build = [=](const Scope& scope, NamedValues& in) {
    return prelude == Prelude::kNorm ? normed_dense(scope, in["x"], outputs)
                                     : residual_dense(scope, in["residual"], prelude, in["x"], {}, 0);
  };
  result.twin = [=](const Tensors& t, const Lengths&, bool) {
    if (prelude == Prelude::kNorm) return plain::dense(t, "", plain::rms_norm(t.at("x")));
    return plain::add(t.at("residual"),
                      plain::dense(t, "", prelude == Prelude::kGate ? plain::swiglu(t.at("x")) : t.at("x")));
  };
  return result;
}

OperationCase causal_attention_case(const Lengths& lengths, Index heads, Index head_width) {
  const Index longest = std::max<Index>(std::ranges::max(lengths), 1);
  return {fmt::format("causal_attention_{}x{}_of_{}", heads, head_width, lengths.size()),
          lengths,
          {{"qkv", kPositions, 3 * heads * head_width}},
          [=](const Scope& scope, NamedValues& in) { return causal_attention(scope, in["qkv"], heads, longest); },
          [](const Tensors& t, const Lengths& l, bool) {
            return plain::causal_attention(t.at("qkv"), t.at("by_distance"), l);
          }};
}

OperationCase dice_case(Index rows, Index width) {
  return on_rows(
      "dice", rows, width, [](const Scope& scope, NamedValues& in) { return dice(scope, in["x"]); },
      [](const Tensors& t, const Lengths&, bool training) { return plain::dice(t, "", t.at("x"), training); });
}

OperationCase sigmoid_case(Index rows, Index width) {
  return on_rows(
      "sigmoid", rows, width, [](const Scope&, NamedValues& in) { return sigmoid(in["x"]); },
      [](const Tensors& t, const Lengths&, bool) { return plain::sigmoid(t.at("x")); });
}

OperationCase softmax_case(const Lengths& lengths) {
  return {fmt::format("softmax_{}", lengths.size()),
          lengths,
          {{"x", kPositions, 1}},
          [](const Scope&, NamedValues& in) { return list_softmax(in["x"]); },
          [](const Tensors& t, const Lengths& l, bool) { return plain::list_softmax(t.at("x"), l); }};
}

OperationCase loss_case(Index rows) {
  return {fmt::format("loss_{}", rows),
          Lengths(rows),
          {{"x", kRows, 1}, {"labels", kRows, 1, false}},
          [](const Scope&, NamedValues& in) { return click_loss(in["x"], in["labels"]); },
          [](const Tensors& t, const Lengths&, bool) { return plain::click_loss(t.at("x"), t.at("labels")); }};
}

OperationCase attention_case(const std::string& name, const Lengths& lengths, Index width, const AttentionSpec& spec) {
  return {"attention_" + name,
          lengths,
          {{"query", kRows, width}, {"keys", kPositions, width}},
          [=](const Scope& scope, NamedValues& in) { return attend(scope, in["query"], in["keys"], spec); },
          [=](const Tensors& t, const Lengths& l, bool) {
            return plain::attend(t, "", t.at("query"), t.at("keys"), l, spec.softmax);
          }};
}

/// The attention is a softmax of the input `scores`, as in DIEN: weights outside 0 to 1 would make the state diverge.
OperationCase gru_case(const std::string& name, const Lengths& lengths, Index inputs, const GruSpec& spec,
                       bool only_last) {
  const std::string cell = std::array{"gru", "augru", "agru", "alibaba"}[static_cast<int>(spec.cell)];
  const bool attends = spec.cell != GruCell::kGru;
  OperationCase result{fmt::format("{}{}_{}", cell, spec.hidden, name), lengths, {{"x", kPositions, inputs}}, {}, {}};
  if (attends) result.inputs.push_back({"scores", kPositions, 1});
  result.build = [=](const Scope& scope, NamedValues& in) {
    return (only_last ? gru_last_state : gru_states)(scope, in["x"], attends ? list_softmax(in["scores"]) : Value{},
                                                     spec);
  };
  result.twin = [=](const Tensors& t, const Lengths& l, bool) {
    return plain::gru(t, "", cell, t.at("x"), attends ? plain::list_softmax(t.at("scores"), l) : plain::Mat{}, l,
                      only_last);
  };
  return result;
}

OperationCase auxiliary_case(const std::string& name, const Lengths& lengths, Index hidden, Index width,
                             const std::vector<Index>& widths) {
  return {"auxiliary_" + name,
          lengths,
          {{"states", kPositions, hidden}, {"events", kPositions, width}, {"negatives", kPositions, width}},
          [=](const Scope& scope, NamedValues& in) {
            return auxiliary_loss(scope, in["states"], in["events"], in["negatives"], widths);
          },
          [](const Tensors& t, const Lengths& l, bool) {
            return plain::auxiliary_loss(t, "", t.at("states"), t.at("events"), t.at("negatives"), l);
          },
          false};
}

std::vector<OperationCase> operation_cases() {
  std::vector<OperationCase> cases{
      dense_case(1, 1, 1),
      dense_case(37, 50, 83),
      dense_case(300, 7, 17),
      dense_case(5, 261, 1),
      dice_case(1, 5),
      dice_case(3, 16),
      dice_case(45, 37),
      dice_case(530, 35),
      rectifier_case(false, 33, 21),
      rectifier_case(true, 33, 21),
      rectifier_case(true, 270, 3),
      sigmoid_case(33, 21),
      product_case("product", kRows, "b"),
      product_case("square_of_positions", kPositions, "a"),
      sum_case("sum", kRows, "b"),
      sum_case("double_of_positions", kPositions, "a"),
      join_case("sum_of_parts", kRows, Combine::kAdd),
      join_case("product_of_parts", kPositions, Combine::kMul),
      concat_case("concat_positions", kPositions, {18, 3}),
      concat_case("concat_nineteen", kRows, {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 33, 1, 1, 2, 1, 1, 3, 1, 2}),
      sum_pool_case("sum_pool", kMixed, 18),
      sum_pool_case("sum_pool_of_nothing", {0, 0}, 3),
      weighted_pool_case("weighted_pool", kMixed, 37),
      weighted_pool_case("weighted_pool_short", many_short(70, 3), 1),
      softmax_case(kMixed),
      softmax_case(many_short(70, 3)),
      loss_case(1),
      loss_case(301),
      weighted_loss_case(),
      regression_case(false),
      regression_case(true),
      request_loss_case(5),
      request_loss_case(601),
      product_logit_case(),
      unit_rows_case(33, 70),
      sigmoid_of_positions_case(),
      catalogue_loss_case(10, 1, 5, 3),
      catalogue_loss_case(150, 3, 131, 21),
      catalogue_loss_case(70, 1, 67, 5, true),
      mixture_case(1, 2, 1),
      mixture_case(70, 3, 37),
      mixture_case(5, 40, 3),
      mean_pool_case(),
      projection_case(),
      attention_case("default", {9, 0, 70, 1}, 36, {}),
      attention_case("odd", kMixed, 7, {{13, 5}, true}),
      attention_case("raw", kMixed, 5, {{18}, false}),
      attention_case("linear", kMixed, 3, {{}, false}),
      attention_case("deep", {5, 2}, 2, {{3, 4, 2, 5, 1, 3, 2}, false}),
      attention_case("of_nothing", {0, 0, 0}, 4, {{6}, true}),
      attention_case("one_long_history", {700}, 3, {{5}, false}),
      attention_case("too_wide_for_shared_memory", {3, 8}, 150, {{90}, false}),
      attention_case("with_more_tiles_than_blocks", many_short(260, 200), 1, {{2}, false}),
      scale_case(37),
      auxiliary_case("default", {9, 0, 40, 1}, 36, 36, {100, 50}),
      auxiliary_case("odd", kMixed, 7, 5, {9}),
      auxiliary_case("linear", kMixed, 2, 3, {}),
      auxiliary_case("without_pairs", {1, 0, 1}, 3, 3, {4}),
      auxiliary_case("with_more_tiles_than_blocks", many_short(140, 200), 1, 1, {2}),
      gru_case("states", kMixed, 5, {36}, false),
      gru_case("many_rows", many_short(150, 6), 3, {5, GruCell::kAugru}, false),
      gru_case("of_nothing", {0, 0}, 3, {4, GruCell::kAugru}, true),
      gru_case("widest_on_chip", {3, 0, 5}, 2, {GruSpec::kWidestOnChip, GruCell::kAlibaba}, true),
      gru_case("narrowest_in_steps", {4, 1, 0, 7, 2, 2}, 2, {GruSpec::kWidestOnChip + 1}, false),
      gru_case("cudnn", kMixed, 5, {7, GruCell::kGru, true}, false),
      gru_case("cudnn_of_nothing", {0, 0}, 5, {7, GruCell::kGru, true}, false),
  };
  std::ranges::move(sequence_cases(), std::back_inserter(cases));
  for (const GruCell cell : {GruCell::kGru, GruCell::kAugru, GruCell::kAgru, GruCell::kAlibaba}) {
    cases.push_back(gru_case("last", kMixed, 9, {7, cell}, true));
    cases.push_back(gru_case("last", {0, 1, 40, 3}, 36, {36, cell}, true));
    cases.push_back(gru_case("last", {0, 1, 6, 2}, 3, {256, cell}, true));
  }
  return cases;
}

}  // namespace din::test
