#pragma once

#include <cfloat>
#include <cmath>

#include "core/graph.h"

namespace din {

enum class NumberTransform { kStandardise, kLog, kBucket };

/// What becomes of a standardised value beyond kOutlier deviations, so that it cannot overflow the model.
enum class Outliers {
  kCompress,  // It grows with the logarithm of its excess, which keeps the order of values.
  kClip,
};

inline constexpr float kOutlier = 10;

/// Returns the size at which a standardised value is cut off. A compressed one only has to be finite.
DIN_HOST_DEVICE inline float largest_standardised(Outliers outliers) {
  return outliers == Outliers::kClip ? kOutlier : FLT_MAX;
}

struct NumberSpec {
  NumberTransform transform = NumberTransform::kStandardise;
  Index buckets = 16;

  /// Returns how many columns encode_numbers() makes of it.
  Index width() const { return transform == NumberTransform::kBucket ? buckets + 1 : 2; }
};

/// It works in float64, so that every back end and the ONNX graph round alike. Among numbers that are close, such as
/// one day's times, the last bit of a logarithm is a good share of their deviation.
DIN_HOST_DEVICE inline float signed_log(float x) {
  return copysignf(static_cast<float>(log1p(fabs(static_cast<double>(x)))), x);
}

/// Leaves a value within kOutlier as it is, and gives no finite one a size above 99.
DIN_HOST_DEVICE inline float compress_outlier(float x) {
  return fabsf(x) > kOutlier ? copysignf(kOutlier + signed_log(fabsf(x) - kOutlier), x) : x;
}

/// One column of encode_numbers().
struct NumberColumn {
  Scope scope;
  NumberSpec spec;
};

/// Turns raw numbers `x` [R, W], where NaN is a missing one, into inputs. `runs` name the columns of `x` in order, and
/// each run gives one result, with its numbers' columns side by side. A number's last column is 1 where it is missing,
/// and the others are then 0.
///
///   kStandardise   2 columns     (x - mean) / deviation, or 0 if the deviation is; see Outliers
///   kLog           2 columns     the same, of sign(x) * log(1 + |x|)
///   kBucket        buckets + 1   1 in column i, where i edges are at most x
///
/// Statistics in each number's scope, which whoever starts a model sets: `mean` and `deviation` [1], or `edges`
/// [buckets - 1]. Nothing gets a gradient.
Values encode_numbers(Value x, const std::vector<std::vector<NumberColumn>>& runs, Outliers outliers);

struct EncodeNumbersOp {
  static constexpr std::string_view kKind = "encode_numbers";

  struct Number {
    bool takes_log;
    Value mean;  // There is either a mean and a deviation, or there are edges.
    Value deviation;
    Value edges;
  };

  struct Run {
    std::vector<Number> numbers;
    Value y;
  };

  Value x;
  Outliers outliers;
  std::vector<Run> runs;
  Value first_statistic;
  Index statistics_width;  // in floats, from the first statistic's start to the last one's end
  std::size_t encodings;   // the place of a NumberEncoding for each column of `x`, among the graph's constants

  Values inputs() const;
  Values results() const;
  std::string attributes() const;
  void forward(Pass& pass) const;
};

/// Says where one number's statistics lie, and where its columns go.
struct NumberEncoding {
  NumberTransform transform;
  std::int32_t statistic;  // the mean or the first edge, within EncodeNumbers::statistics
  std::int32_t deviation;
  std::int32_t run;
  std::int32_t first_column;  // within the run's result
  std::int32_t width;
};

/// Encodes the numbers of up to kMostRuns runs. More take several calls.
struct EncodeNumbers {
  static constexpr int kMostRuns = 12;

  Input x;
  Input statistics;                 // [1, any width]: a piece of the flat buffer
  const NumberEncoding* encodings;  // [x.width]
  Outliers outliers;
  Index first_number = 0;
  Index number_count = 0;
  int first_run = 0;
  Output runs[kMostRuns] = {};

  DIN_HOST_DEVICE const Output& result_of(const NumberEncoding& number) const { return runs[number.run - first_run]; }

  /// Writes the columns of one cell of `x`.
  DIN_HOST_DEVICE void write(Index row, Index column) const {
    const NumberEncoding number = encodings[column];
    const float value = x.row(row)[column];
    const bool missing = value != value;
    const float* own = statistics.data + number.statistic;
    float* y = result_of(number).row(row) + number.first_column;
    const int last = number.width - 1;
    y[last] = missing ? 1 : 0;
    if (number.transform == NumberTransform::kBucket) {
      for (int at = 0; at < last; ++at)
        y[at] = (at == 0 ? !missing : own[at - 1] <= value) && (at + 1 == last || value < own[at]) ? 1 : 0;
      return;
    }
    const float deviation = statistics.data[number.deviation];
    if (missing || deviation == 0) {
      y[0] = 0;
      return;
    }
    const float scaled = ((number.transform == NumberTransform::kLog ? signed_log(value) : value) - *own) / deviation;
    const float largest = largest_standardised(outliers);
    y[0] = compress_outlier(fmaxf(-largest, fminf(scaled, largest)));
  }
};

}  // namespace din
