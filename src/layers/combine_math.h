// Included inside each back end's namespace; see core/optimizer_math.h.

template <class At>
DIN_MATH void multiply_forward(const MultiplyForward& args, Index row, At at) {
  at.store(at.load(args.a.row(row)) * at.load(args.b.row(row)), args.y.row(row));
}

/// `da` comes first, so a value may be multiplied by itself.
template <class At>
DIN_MATH void multiply_backward(const MultiplyBackward& args, Index row, At at) {
  const auto dy = at.load(args.dy.row(row));
  put(at, dy * at.load(args.b.row(row)), args.da.row(row), args.da.add);
  put(at, dy * at.load(args.a.row(row)), args.db.row(row), args.db.add);
}

template <class At>
DIN_MATH void scale_forward(const ScaleForward& args, Index row, At at) {
  at.store(at.load(args.a.row(row)) * args.b.data[row], args.y.row(row));
}

/// Writes `da`, and returns these columns' share of the factor's gradient.
template <class At>
DIN_MATH auto scale_backward(const ScaleBackward& args, Index row, At at) {
  const auto dy = at.load(args.dy.row(row));
  put(at, dy * args.b.data[row], args.da.row(row), args.da.add);
  return dy * at.load(args.a.row(row));
}
