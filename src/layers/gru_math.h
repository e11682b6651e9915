// Included inside each back end's namespace; see core/optimizer_math.h.

/// Every cell's share of the candidate is linear in the update gate, and so is its derivative by the attention.
struct GruShare {
  float base;
  float slope;
  float dbase;
  float dslope;
};

DIN_MATH GruShare gru_share(GruCell cell, float attention) {
  if (cell == GruCell::kGru) return {1, -1, 0, 0};
  if (cell == GruCell::kAugru) return {0, attention, 0, 1};
  if (cell == GruCell::kAgru) return {attention, 0, 1, 0};
  return {1, attention - 1, 0, 1};
}

DIN_MATH GruShare gru_share(const GruInputs& args, Index position) {
  return gru_share(args.cell, args.cell == GruCell::kGru ? 0 : args.attention.data[position]);
}

/// `from_state` is the last third of state(h), or for the alibaba cell that of state(reset * h).
template <class V>
DIN_MATH V gru_candidate(GruCell cell, V from_input, V reset, V from_state) {
  const V sum = cell == GruCell::kAlibaba ? from_input + from_state : mul_add(reset, from_state, from_input);
  return mul_add(sigmoid(sum + sum), 2.0F, -1.0F);  // tanh
}

template <class V>
DIN_MATH V gru_next_state(const GruShare& share, V state, V update, V candidate) {
  return mul_add(mul_add(update, share.slope, share.base), candidate - state, state);
}

template <class V>
struct GruBlendGradients {
  V update;     // of the sum before the sigmoid
  V candidate;  // of the sum before the tanh
  V state;      // of the previous state, as far as it is simply kept
  V attention;  // this unit's term
};

template <class V>
DIN_MATH GruBlendGradients<V> gru_blend_gradients(const GruShare& share, V dnext, V state, V update, V candidate) {
  const V taken = dnext * mul_add(update, share.slope, share.base);
  const V dshare = dnext * (candidate - state);
  return {dshare * share.slope * update * (1.0F - update), taken * mul_add(-candidate, candidate, 1.0F), dnext - taken,
          dshare * mul_add(update, share.dslope, share.dbase)};
}

/// The gradient of the reset gate's sum, given that of reset * `factor`.
template <class V>
DIN_MATH V gru_reset_gradient(V dproduct, V reset, V factor) {
  return dproduct * factor * reset * (1.0F - reset);
}
