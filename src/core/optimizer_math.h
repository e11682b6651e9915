// No include guard: like every *_math.h, this is included inside each CPU target's namespace and by CUDA.
// `V` is a float or a vector of floats, and `At` loads and stores one V of a row.

/// Steps the weights of one row at one column, or at one vector of columns. Adam's second moments lie `width`
/// floats after its first. `kept` is the share of the weights that a table's decay leaves.
template <class V, class At>
DIN_MATH void update_weights(const UpdateRule& rule, const Rates& rates, V gradient, At at, float* weights,
                             float* state, Index width, float kept = 1) {
  V direction = gradient;
  if (rule.type == OptimizerType::kAdam) {
    V first = at.load(state);
    V second = at.load(state + width);
    first = mul_add(gradient - first, rule.first_rate, first);
    second = mul_add(gradient * gradient - second, rule.second_rate, second);
    at.store(first, state);
    at.store(second, state + width);
    direction = first * rates.first_correction / (square_root(second * rates.second_correction) + rule.epsilon);
  } else if (rule.type == OptimizerType::kAdagrad) {
    const V squares = mul_add(gradient, gradient, at.load(state));
    at.store(squares, state);
    direction = gradient / (square_root(squares) + rule.epsilon);
  }
  const V weight = at.load(weights) * kept;
  at.store(mul_add(mul_add(weight, rule.weight_decay, direction), -rule.lr * rates.share, weight), weights);
}

template <class At>
DIN_MATH void blend_cell(const Blend& args, Index row, At at) {
  const auto average = at.load(args.average.row(row));
  at.store(mul_add(at.load(args.values.row(row)) - average, args.rates->newest_share, average), args.average.row(row));
}

DIN_MATH float clip_scale(const ClipScale& args) {
  double total = 0;
  for (Index part = 0; part < args.parts; ++part) total += args.squared_norms[part];
  const double norm = sqrt(total);
  return norm > args.max_norm ? static_cast<float>(args.max_norm / norm) : 1.0F;
}
