// Included inside each back end's namespace; see core/optimizer_math.h.

template <class At>
DIN_MATH void pool_leaves(const PoolLeavesForward& args, Index row, At at) {
  const std::int32_t* leaves = args.reached.row(row);
  auto sum = at.load(args.weight.row(leaves[0]));
  for (Index tree = 1; tree < args.reached.width; ++tree) sum = sum + at.load(args.weight.row(leaves[tree]));
  at.store(sum * args.scale, args.y.row(row));
}

template <class At>
DIN_MATH void spread_to_leaves(const PoolLeavesBackward& args, Index tree, At at) {
  const ForestTree own = args.trees[tree];
  for (Index leaf = 0; !args.dweight.add && leaf < own.leaves; ++leaf)
    at.store(0.0F, args.dweight.row(own.first_leaf + leaf));
  for (Index row = 0; row < args.dy.rows; ++row)
    put(at, at.load(args.dy.row(row)) * args.scale, args.dweight.row(args.reached.row(row)[tree]), true);
}
