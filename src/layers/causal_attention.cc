#include "layers/causal_attention.h"

#include <fmt/core.h>

#include "core/pass.h"

namespace din {
namespace {

CausalAttention arguments_of(const CausalAttentionOp& op, Pass& pass) {
  const Index head_width = op.y.width / op.by_distance.width;
  return {pass.indexed_segments(op.qkv),
          pass.read(op.qkv),
          pass.read(op.by_distance),
          head_width,
          1 / std::sqrt(static_cast<float>(head_width)),
          pass.write(op.log_totals)};
}

}  // namespace

Value causal_attention(const Scope& scope, Value qkv, Index heads, Index longest) {
  const Index head_width = qkv.width / (3 * heads);
  require_shapes(qkv.axis.kind == Axis::kPositions && qkv.width == 3 * heads * head_width && head_width <= kWidestHead,
                 "causal_attention", "needs [N, 3 A D], for A heads of a width D of up to 64", {qkv});
  Graph& graph = scope.graph();
  graph.note(
      {fmt::format("{} ({} heads of {}, with their dense layers)", scope.name(), heads, head_width), true, true});
  return graph.add(CausalAttentionOp{qkv, scope.parameter("by_distance", {longest, heads}, {.falls = true}),
                                     graph.value(qkv.axis, heads), graph.value(qkv.axis, heads * head_width)});
}

void CausalAttentionOp::forward(Pass& pass) const {
  pass.launch(CausalAttentionForward{arguments_of(*this, pass), pass.write(y)});
}

void CausalAttentionOp::backward(Pass& pass) const {
  pass.launch(CausalAttentionBackward{arguments_of(*this, pass), pass.read(y), pass.read_gradient(y),
                                      pass.write_gradient(qkv), pass.write_gradient(by_distance)});
}

}  // namespace din
