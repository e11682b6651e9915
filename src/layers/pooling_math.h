// Included inside each back end's namespace; see core/optimizer_math.h.

/// Adds a list's positions oldest first.
template <class At>
DIN_MATH void pool_forward(const PoolForward& args, Index row, At at) {
  decltype(at.load(args.y.data)) sum = 0.0F;
  const Index end = args.lists.end(row);
  for (Index position = args.lists.begin(row); position < end; ++position) {
    const auto value = at.load(args.values.row(position));
    sum = args.weights.data != nullptr ? mul_add(value, args.weights.data[position], sum) : sum + value;
  }
  if (args.takes_mean && end > args.lists.begin(row)) sum = sum / static_cast<float>(end - args.lists.begin(row));
  at.store(sum, args.y.row(row));
}

/// Writes the values' gradient, and returns these columns' share of the weight's.
template <class At>
DIN_MATH auto pool_backward(const PoolBackward& args, Index row, Index position, At at) {
  auto dy = at.load(args.dy.row(row));
  if (args.takes_mean) dy = dy / static_cast<float>(args.lists.end(row) - args.lists.begin(row));
  const bool weighted = args.weights.data != nullptr;
  put(at, weighted ? dy * args.weights.data[position] : dy, args.dvalues.row(position), args.dvalues.add);
  return weighted ? dy * at.load(args.values.row(position)) : dy;
}
