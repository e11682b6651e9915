#pragma once

#include <cmath>

#include "core/graph.h"

namespace din {

enum class NumberTransform { kStandardise, kLog, kBucket };

struct NumberSpec {
  /// A standardised value is cut off at so many deviations, so that no outlier overflows the model.
  static constexpr float kFarthest = 10;

  NumberTransform transform = NumberTransform::kStandardise;
  Index buckets = 16;
};

/// It works in float64, so that every back end and the ONNX graph round alike. Among numbers that are close, such as
/// one day's times, the last bit of a logarithm is a good share of their deviation.
DIN_HOST_DEVICE inline float signed_log(float x) {
  return copysignf(static_cast<float>(log1p(fabs(static_cast<double>(x)))), x);
}

/// Turns raw numbers `x` [R, 1], where NaN is a missing one, into inputs. The last column is 1 where it is missing,
/// and the others are then 0.
///
///   kStandardise   [R, 2]             (x - mean) / deviation, or 0 if the deviation is
///   kLog           [R, 2]             the same, of sign(x) * log(1 + |x|)
///   kBucket        [R, buckets + 1]   1 in column i, where i edges are at most x
///
/// Statistics, which whoever starts a model sets: `mean` and `deviation` [1], or `edges` [buckets - 1].
/// Nothing gets a gradient.
Value encode_number(const Scope& scope, Value x, const NumberSpec& spec);

struct EncodeNumberOp {
  static constexpr std::string_view kKind = "encode_number";
  bool takes_log;
  Value x;
  Value mean;  // There is either a mean and a deviation, or there are edges.
  Value deviation;
  Value edges;
  Value y;

  Values inputs() const { return {x, mean, deviation, edges}; }
  Values results() const { return {y}; }
  std::string attributes() const { return takes_log ? "log" : ""; }
  void forward(Pass& pass) const;
};

struct EncodeNumbers {
  bool takes_log;
  Input x;
  Input mean;  // absent for buckets, like the deviation
  Input deviation;
  Input edges;
  Output y;

  DIN_HOST_DEVICE float at(Index row, Index column) const {
    const float value = x.data[row];
    const bool missing = value != value;
    if (missing || column == y.width - 1) return missing && column == y.width - 1 ? 1 : 0;
    if (edges.data != nullptr)
      return (column == 0 || edges.data[column - 1] <= value) && (column == edges.width || value < edges.data[column])
                 ? 1
                 : 0;
    if (deviation.data[0] == 0) return 0;
    const float scaled = ((takes_log ? signed_log(value) : value) - mean.data[0]) / deviation.data[0];
    return fmaxf(-NumberSpec::kFarthest, fminf(scaled, NumberSpec::kFarthest));
  }
};

}  // namespace din
