// Included inside each back end's namespace; see core/optimizer_math.h.

/// The slope of ReLU or PReLU at `x`. Multiplying by it, unlike a maximum, keeps NaN.
template <class Args, class V, class At>
DIN_MATH V rectifier_slope(const Args& args, V x, At at) {
  return where_positive(x, V(1.0F), args.function == Pointwise::kPrelu ? at.load(args.slope.data) : V(0.0F));
}

template <class At>
DIN_MATH void activation_forward(const ActivationForward& args, Index row, At at) {
  const auto x = at.load(args.x.row(row));
  at.store(args.function == Pointwise::kSigmoid ? sigmoid(x) : x * rectifier_slope(args, x, at), args.y.row(row));
}

/// Writes dx, and returns this cell's term of the gradient of PReLU's slope.
template <class At>
DIN_MATH auto activation_backward(const ActivationBackward& args, Index row, At at) {
  const auto x = at.load(args.x.row(row));
  const auto dy = at.load(args.dy.row(row));
  const auto slope = args.function == Pointwise::kSigmoid ? sigmoid(x) * sigmoid(-x) : rectifier_slope(args, x, at);
  put(at, dy * slope, args.dx.row(row), args.dx.add);
  return dy * where_positive(x, 0.0F, x);
}
