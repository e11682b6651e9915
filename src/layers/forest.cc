#include "layers/forest.h"

#include "core/pass.h"

namespace din {
namespace {

/// Stores the forest in the graph. The function gives the arguments of a walk, but for its results.
std::function<WalkForest(Pass&)> store_forest(Value x, const PackedForest& forest) {
  require_shapes(x.axis == Axis::rows() && x.width % 2 == 0, "forest", "needs x [B, 2C]", {x});
  const auto store = [&](const auto& array) { return x.graph->constant(std::as_bytes(std::span(array))); };
  const std::array places{store(forest.slots), store(forest.trees), store(forest.nodes), store(forest.leaves),
                          store(forest.sets)};
  return [x, places, base = forest.base, slots = std::ssize(forest.slots), trees = std::ssize(forest.trees)](Pass& p) {
    return WalkForest{p.read(x),
                      base,
                      p.constant<ForestSlot>(places[0]),
                      slots,
                      p.constant<ForestTree>(places[1]),
                      trees,
                      p.constant<ForestNode>(places[2]),
                      p.constant<ForestLeaf>(places[3]),
                      p.constant<std::uint32_t>(places[4])};
  };
}

}  // namespace

Value forest_margin(Value x, const PackedForest& forest) {
  const Value y = x.graph->value(x.axis, 1);
  const auto forward = [y, walk = store_forest(x, forest)](Pass& p) {
    WalkForest args = walk(p);
    args.margins = p.write(y).data;
    p.launch(args);
  };
  x.graph->add({{x}, {y}, forward, [](Pass&) {}});
  return y;
}

Value forest_leaves(const Scope& scope, Value x, const PackedForest& forest, Index dim, bool takes_mean) {
  const Index trees = std::ssize(forest.trees);
  const Value weight = scope.parameter(
      "leaves.weight", {forest.trees.back().first_leaf + forest.trees.back().leaves, dim}, {.uniform_bound = 0.01F});
  const Value numbers = x.graph->value(x.axis, trees);  // integers, in a float's room
  const Value y = x.graph->value(x.axis, dim);
  const float scale = takes_mean ? 1.0F / static_cast<float>(trees) : 1;
  const auto walk = store_forest(x, forest);
  const auto reached = [=](Pass& p) { return reinterpret_cast<std::int32_t*>(p.write(numbers).data); };
  const auto forward = [=](Pass& p) {
    WalkForest args = walk(p);
    args.reached = reached(p);
    p.launch(args);
    p.launch(PoolLeavesForward{{reached(p), p.rows(x), trees}, scale, p.read(weight), p.write(y)});
  };
  const auto backward = [=](Pass& p) {
    p.launch(PoolLeavesBackward{
        {reached(p), p.rows(x), trees}, scale, walk(p).trees, p.read_gradient(y), p.write_gradient(weight)});
  };
  x.graph->add({{x, weight}, {y}, forward, backward});
  return y;
}

}  // namespace din
