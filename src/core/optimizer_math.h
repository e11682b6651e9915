// No include guard: like every *_math.h, this is included inside each CPU target's namespace and by CUDA.
// `V` is a float or a vector of floats, and `At` loads and stores one V of a row.

/// Steps the weights of one row at one column, or at one vector of columns. `state` is [slots, width].
template <class V, class At>
DIN_MATH void update_weights(const UpdateRule& rule, const Rates& rates, V gradient, At at, float* weights,
                             float* state, Index width) {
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
  const V weight = at.load(weights);
  at.store(mul_add(mul_add(weight, rule.weight_decay, direction), -rates.lr, weight), weights);
}

DIN_MATH float clip_scale(const ClipScale& args) {
  double total = 0;
  for (Index part = 0; part < args.parts; ++part) total += args.squared_norms[part];
  const double norm = sqrt(total);
  return norm > args.max_norm ? static_cast<float>(args.max_norm / norm) : 1.0F;
}
