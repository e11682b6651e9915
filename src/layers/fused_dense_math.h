// Included inside each back end's namespace; see core/optimizer_math.h.

DIN_MATH float norm_factor(float sum_of_squares, Index width) {
  return 1 / sqrtf(sum_of_squares / static_cast<float>(width) + kNormEpsilon);
}

/// Returns a cell of the product's left factor. `factor` is the row's norm_factor(), which only kNorm reads.
template <class At>
DIN_MATH auto after_prelude(const FusedDense& args, Index row, At at, float factor) {
  const auto x = at.load(args.x.row(row));
  if (args.prelude == Prelude::kGate) return x * sigmoid(x) * at.load(args.x.row(row) + args.weight.width);
  return args.prelude == Prelude::kNorm ? x * factor : x;
}

/// Takes the gradient of such a cell back to `x`. For kNorm, `along` is the row's sum of those gradients times their
/// cells.
template <class At, class V>
DIN_MATH void put_before_prelude(const FusedDenseBackward& args, Index row, At at, V gradient, float factor,
                                 float along) {
  const Index width = args.weight.width;
  const V x = at.load(args.x.row(row));
  if (args.prelude == Prelude::kGate) {
    const V open = sigmoid(x);
    put(at, gradient * x * open, args.dx.row(row) + width, args.dx.add);
    gradient = gradient * at.load(args.x.row(row) + width) * open * mul_add(x, V(1.0F) - open, V(1.0F));
  } else if (args.prelude == Prelude::kNorm) {
    gradient = mul_add(x, V(-factor * along / static_cast<float>(width)), gradient) * factor;
  }
  put(at, gradient, args.dx.row(row), args.dx.add);
}
