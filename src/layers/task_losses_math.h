// Included inside each back end's namespace; see core/optimizer_math.h. row_loss() returns one row's term of a loss,
// and run_row() does one row's share of any other kernel.

DIN_MATH float weight_of_row(const Input& weights, Index row) {
  return weights.data != nullptr ? weights.data[row] : 1;
}

DIN_MATH float residual_of(const RegressionInputs& args, Index row) {
  return (args.predictions.data[row] - args.targets.data[row]) / args.deviation.data[0];
}

DIN_MATH float row_loss(const RegressionLossForward& args, Index row) {
  const float size = fabsf(residual_of(args, row));
  const float huber = size > 1 ? size - 0.5F : 0.5F * size * size;
  return weight_of_row(args.weights, row) * (args.is_huber ? huber : size * size);
}

DIN_MATH void run_row(const RegressionLossBackward& args, Index row) {
  const float residual = residual_of(args, row);
  const float clipped = fabsf(residual) > 1 ? copysignf(1, residual) : residual;
  const float share = args.dloss.data[0] / static_cast<float>(args.rows()) * weight_of_row(args.weights, row);
  args.dpredictions.put(row, share * (args.is_huber ? clipped : 2 * residual) / args.deviation.data[0]);
}

/// Sums over the rows of one request that have a weight. Logits count from the largest, so that no exponent overflows.
struct RequestSums {
  Index end;
  float largest = -HUGE_VALF;
  float partition = 0;
  float clicks = 0;
  float clicked_logits = 0;
};

DIN_MATH RequestSums sum_request(const RequestInputs& args, Index first) {
  RequestSums sums{first + 1};
  while (sums.end < args.rows() && !args.begins_request(sums.end)) ++sums.end;
  for (Index row = first; row < sums.end; ++row) {
    if (weight_of_row(args.weights, row) != 0) sums.largest = fmaxf(sums.largest, args.logits.data[row]);
  }
  for (Index row = first; row < sums.end; ++row) {
    const float weight = weight_of_row(args.weights, row);
    if (weight == 0) continue;
    const float logit = args.logits.data[row] - sums.largest;
    sums.partition += weight * expf(logit);
    sums.clicks += weight * args.labels.data[row];
    sums.clicked_logits += weight * args.labels.data[row] * logit;
  }
  return sums;
}

// A request's first row does the work of all its rows, in their order.
DIN_MATH float row_loss(const RequestLossForward& args, Index row) {
  if (!args.begins_request(row)) return 0;
  const RequestSums sums = sum_request(args, row);
  return sums.partition != 0 ? sums.clicks * logf(sums.partition) - sums.clicked_logits : 0;
}

DIN_MATH void run_row(const RequestLossBackward& args, Index first) {
  if (!args.begins_request(first)) return;
  const RequestSums sums = sum_request(args, first);
  const float share = args.dloss.data[0] / static_cast<float>(args.rows());
  for (Index row = first; row < sums.end; ++row) {
    const float weight = weight_of_row(args.weights, row);
    const float expected = weight != 0 ? sums.clicks * expf(args.logits.data[row] - sums.largest) / sums.partition : 0;
    args.dlogits.put(row, share * weight * (expected - args.labels.data[row]));
  }
}

/// The odds against both events are exp(-a) + exp(-b) + exp(-a - b). Here those terms are divided by exp(largest).
struct OddsAgainst {
  float largest;
  float only_a;
  float only_b;
  float both;

  DIN_MATH float sum() const { return only_a + only_b + both; }
};

DIN_MATH OddsAgainst odds_against(float a, float b) {
  const float largest = fmaxf(fmaxf(-a, -b), -a - b);
  return {largest, expf(-a - largest), expf(-b - largest), expf(-a - b - largest)};
}

DIN_MATH void run_row(const ProductLogitForward& args, Index row) {
  const OddsAgainst odds = odds_against(args.a.data[row], args.b.data[row]);
  args.y.data[row] = -odds.largest - logf(odds.sum());
}

DIN_MATH void run_row(const ProductLogitBackward& args, Index row) {
  const OddsAgainst odds = odds_against(args.a.data[row], args.b.data[row]);
  const float share = args.dy.data[row] / odds.sum();
  args.da.put(row, share * (odds.only_a + odds.both));
  args.db.put(row, share * (odds.only_b + odds.both));
}
