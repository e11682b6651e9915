// Included inside each back end's namespace; see core/optimizer_math.h.

DIN_MATH float row_loss(const ClickLossForward& args, Index row) {
  const float logit = args.logits.data[row];
  const float loss = (logit > 0 ? logit : 0) - logit * args.labels.data[row] + log1pf(expf(-fabsf(logit)));
  return args.weights.data != nullptr ? loss * args.weights.data[row] : loss;
}

/// `at` runs down the rows.
template <class At>
DIN_MATH void click_loss_backward(const ClickLossBackward& args, At at) {
  const float share = args.dloss.data[0] / static_cast<float>(args.logits.rows);
  const auto gradient = (sigmoid(at.load(args.logits.data)) - at.load(args.labels.data)) * share;
  put(at, args.weights.data != nullptr ? gradient * at.load(args.weights.data) : gradient, args.dlogits.data,
      args.dlogits.add);
}

DIN_MATH void tally_loss(const TallyLoss& args) {
  const float loss = args.loss.data[0];
  const bool finite = loss * 0 == 0;
  if (!finite && args.tally->first_bad_step == 0) args.tally->first_bad_step = *args.step;
  args.tally->sum += static_cast<double>(loss) * *args.rows;
  args.tally->rows += *args.rows;
}
