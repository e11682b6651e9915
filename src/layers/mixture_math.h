// Included inside each back end's namespace; see core/optimizer_math.h.

DIN_MATH void row_softmax_forward(const RowSoftmaxForward& args, Index row) {
  const float* logits = args.logits.row(row);
  float* shares = args.y.row(row);
  float largest = logits[0];
  for (Index at = 1; at < args.y.width; ++at) largest = fmaxf(largest, logits[at]);
  float sum = 0;
  for (Index at = 0; at < args.y.width; ++at) {
    shares[at] = expf(logits[at] - largest);
    sum += shares[at];
  }
  for (Index at = 0; at < args.y.width; ++at) shares[at] /= sum;
}

DIN_MATH void row_softmax_backward(const RowSoftmaxBackward& args, Index row) {
  const float* shares = args.y.row(row);
  const float* dshares = args.dy.row(row);
  float mean = 0;
  for (Index at = 0; at < args.y.width; ++at) mean += shares[at] * dshares[at];
  for (Index at = 0; at < args.y.width; ++at)
    args.dlogits.put(row * args.y.width + at, shares[at] * (dshares[at] - mean));
}

template <class At>
DIN_MATH void mix_forward(const MixForward& args, Index row, At at) {
  auto sum = at.load(args.experts.row(row)) * args.shares.row(row)[0];
  for (Index expert = 1; expert < args.shares.width; ++expert)
    sum = sum + at.load(args.experts.row(row) + expert * args.y.width) * args.shares.row(row)[expert];
  at.store(sum, args.y.row(row));
}

/// Writes one expert's gradient, and returns these columns' term of the gradient of its share.
template <class At>
DIN_MATH auto mix_backward(const MixBackward& args, Index row, Index expert, At at) {
  const Index first = expert * args.dy.width;
  const auto dy = at.load(args.dy.row(row));
  put(at, dy * args.shares.row(row)[expert], args.dexperts.row(row) + first, args.dexperts.add);
  return dy * at.load(args.experts.row(row) + first);
}
