#include "layers/gru.h"

#include <fmt/format.h>

#include "core/pass.h"
#include "layers/compiled_shapes.h"
#include "layers/dense.h"

namespace din {
namespace {

Value gru(const Scope& scope, Value x, Value attention, const GruSpec& spec, bool only_last) {
  const bool attends = attention && attention.axis == x.axis && attention.width == 1;
  require_shapes(x.axis.kind == Axis::kPositions && (spec.cell == GruCell::kGru ? !attention : attends), "gru",
                 "needs x [N, E] and, for any cell but the plain one, attention [N, 1]", {x, attention});
  require_shapes(!spec.trains_on_cudnn || (spec.cell == GruCell::kGru && !only_last), "gru",
                 "runs on cuDNN only for all the states of the plain cell", {x});
  Graph& graph = *x.graph;
  if (spec.hidden > GruSpec::kWidestOnChip) graph.ask_for_longest_lists();
  if (!spec.trains_on_cudnn) {
    graph.note({fmt::format("{} (inputs of {}, state of {}{})", scope.name(), x.width, spec.hidden,
                            spec.cell == GruCell::kAlibaba ? ", the alibaba cell" : ""),
                gru_is_compiled({x.width, spec.hidden}, spec.cell, false)});
  }
  const DenseWeights input = dense_weights(scope / "input", x.width, 3 * spec.hidden);
  const DenseWeights state = dense_weights(scope / "state", spec.hidden, 3 * spec.hidden);
  const Value states = graph.value(x.axis, spec.hidden);
  const Value gates = graph.value(x.axis, 4 * spec.hidden);
  const Value last = only_last ? graph.value(x.axis.owners(), spec.hidden) : Value{};

  const auto inputs = [=](Pass& p) {
    GruInputs args{spec.cell,          spec.trains_on_cudnn && p.training(),
                   p.precision(),      p.indexed_segments(x),
                   p.longest(x),       p.training() ? Repeated{p.read(x)} : p.read_repeated(x),
                   p.read(attention),  p.read(input.weight),
                   p.read(input.bias), p.read(state.weight),
                   p.read(state.bias), p.write(states)};
    if (!runs_on_tensor_cores(args)) args.gates = p.saved(gates);
    return args;
  };
  const auto forward = [=](Pass& p) { p.launch(GruForward{inputs(p), p.write(last), p.training() || !only_last}); };
  const auto backward = [=](Pass& p) {
    p.launch(GruBackward{inputs(p), p.read_gradient(only_last ? Value{} : states), p.read_gradient(last),
                         p.write_gradient(x), p.write_gradient(attention), p.write_gradient(input.weight),
                         p.write_gradient(input.bias), p.write_gradient(state.weight), p.write_gradient(state.bias)});
  };
  const Value result = only_last ? last : states;
  graph.add({{x, attention, input.weight, input.bias, state.weight, state.bias}, {result}, forward, backward});
  return result;
}

}  // namespace

Value gru_states(const Scope& scope, Value x, Value attention, const GruSpec& spec) {
  return gru(scope, x, attention, spec, false);
}

Value gru_last_state(const Scope& scope, Value x, Value attention, const GruSpec& spec) {
  return gru(scope, x, attention, spec, true);
}

}  // namespace din
