#include "layers/forest.h"

#include "core/pass.h"

namespace din {
namespace {

StoredForest store_forest(Value x, const PackedForest& forest) {
  require_shapes(x.axis == Axis::rows() && x.width % 2 == 0, "forest", "needs x [B, 2C]", {x});
  const auto store = [&](const auto& array) { return x.graph->constant(std::as_bytes(std::span(array))); };
  return {forest,
          {store(forest.slots), store(forest.trees), store(forest.nodes), store(forest.leaves), store(forest.sets)}};
}

/// Returns the arguments of a walk, but for its results.
WalkForest walk_of(const StoredForest& forest, Value x, Pass& pass) {
  return {pass.read(x),
          forest.packed.base,
          pass.constant<ForestSlot>(forest.places[0]),
          std::ssize(forest.packed.slots),
          pass.constant<ForestTree>(forest.places[1]),
          std::ssize(forest.packed.trees),
          pass.constant<ForestNode>(forest.places[2]),
          pass.constant<ForestLeaf>(forest.places[3]),
          pass.constant<std::uint32_t>(forest.places[4])};
}

std::int32_t* as_integers(const Output& matrix) { return reinterpret_cast<std::int32_t*>(matrix.data); }

}  // namespace

Value forest_margin(Value x, const PackedForest& forest) {
  const StoredForest stored = store_forest(x, forest);
  return x.graph->add(ForestMarginOp{{x, x.graph->value(x.axis, 1)}, stored});
}

void ForestMarginOp::forward(Pass& pass) const {
  WalkForest walk = walk_of(forest, x, pass);
  walk.margins = pass.write(y).data;
  pass.launch(walk);
}

Value forest_leaves(const Scope& scope, Value x, const PackedForest& forest, Index dim, bool takes_mean) {
  const Index leaves = forest.trees.back().first_leaf + forest.trees.back().leaves;
  const Value weight = scope.parameter("leaves.weight", {leaves, dim}, {.uniform_bound = 0.01F});
  Graph& graph = *x.graph;
  return graph.add(ForestLeavesOp{store_forest(x, forest), takes_mean, x, weight,
                                  graph.value(x.axis, std::ssize(forest.trees)), graph.value(x.axis, dim)});
}

void ForestLeavesOp::forward(Pass& pass) const {
  WalkForest walk = walk_of(forest, x, pass);
  walk.reached = as_integers(pass.write(reached));
  pass.launch(walk);
  pass.launch(
      PoolLeavesForward{{walk.reached, pass.rows(x), reached.width}, scale(), pass.read(weight), pass.write(y)});
}

void ForestLeavesOp::backward(Pass& pass) const {
  pass.launch(PoolLeavesBackward{{as_integers(pass.write(reached)), pass.rows(x), reached.width},
                                 scale(),
                                 walk_of(forest, x, pass).trees,
                                 pass.read_gradient(y),
                                 pass.write_gradient(weight)});
}

}  // namespace din
