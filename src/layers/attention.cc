#include "layers/attention.h"

#include <fmt/format.h>

#include "core/pass.h"
#include "layers/compiled_shapes.h"
#include "layers/dense.h"
#include "layers/pooling.h"

namespace din {
namespace {

struct Folded {
  Value for_query;
  Value for_position;
};

Folded fold(Value weight) {
  Graph& graph = *weight.graph;
  const Value for_query = graph.value(weight.axis, weight.width / 4);
  const Value for_position = graph.value(weight.axis, weight.width / 2);
  graph.add(
      {{weight},
       {for_query, for_position},
       [=](Pass& p) {
         p.launch(FoldForward{p.read(weight), p.write(for_query), p.write(for_position)});
       },
       [=](Pass& p) {
         p.launch(FoldBackward{p.read_gradient(for_query), p.read_gradient(for_position), p.write_gradient(weight)});
       }});
  return {for_query, for_position};
}

Value score_positions(Value query, Value keys, Value row_terms, const TileMlpWeights& mlp) {
  Graph& graph = *keys.graph;
  const Value hidden = graph.value(keys.axis, mlp.hidden_units());
  const Value scores = graph.value(keys.axis, 1);
  const auto inputs = [=](Pass& p) {
    AttentionInputs args{p.indexed_segments(keys), p.read(query),
                         p.training() ? Repeated{p.read(keys)} : p.read_repeated(keys), p.read(row_terms), mlp.read(p)};
    if (!runs_on_tensor_cores(args)) args.hidden = p.saved(hidden);
    return args;
  };
  graph.add({mlp.with({query, keys, row_terms}),
             {scores},
             [=](Pass& p) {
               p.launch(AttentionForward{inputs(p), p.write(scores)});
             },
             [=](Pass& p) {
               p.launch(AttentionBackward{inputs(p), p.read_gradient(scores), p.write_gradient(query),
                                          p.write_gradient(keys), p.write_gradient(row_terms), mlp.write_gradients(p)});
             }});
  return scores;
}

}  // namespace

Value attend(const Scope& scope, Value query, Value keys, const AttentionSpec& spec) {
  require_shapes(query.axis == Axis::rows() && keys.axis.kind == Axis::kPositions && query.width == keys.width,
                 "attend", "needs a query [B, E] and keys [N, E]", {query, keys});
  keys.graph->note({fmt::format("{} (keys of {}, layers [{}])", scope.name(), keys.width, fmt::join(spec.widths, ", ")),
                    is_among(kAttentionShapes, mlp_shape(keys.width, keys.width, spec.widths))});
  const Index first_width = spec.widths.empty() ? 1 : spec.widths[0];
  const DenseWeights first = dense_weights(scope / "layers" / 0, 4 * keys.width, first_width);
  const Folded folded = fold(first.weight);
  const Value row_terms = dense(query, {folded.for_query, first.bias});
  const Value scores =
      score_positions(query, keys, row_terms, TileMlpWeights(scope, {folded.for_position, {}}, spec.widths));
  return spec.softmax ? list_softmax(scores) : scores;
}

}  // namespace din
