#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/numbers.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

/// Does what signed_log() does, to `count` numbers and to the rest of their last vector.
HWY_INLINE void take_signed_logs(float* values, Index count) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  for (Index at = 0; at < count; at += static_cast<Index>(hn::Lanes(doubles))) {
    const auto x = hn::LoadU(floats, values + at);
    const auto logs = hn::DemoteTo(floats, hn::Log1p(doubles, hn::PromoteTo(doubles, hn::Abs(x))));
    hn::StoreU(hn::IfThenElse(hn::IsFinite(x), hn::CopySignToAbs(logs, x), x), floats, values + at);
  }
}

/// Does what EncodeNumbers::write() does for a number without buckets, with a row in each lane.
HWY_INLINE void standardise(const EncodeNumbers& args, Index column, Index begin, Index end) {
  const NumberEncoding number = args.encodings[column];
  const Index count = end - begin;
  const Input x = args.x;
  float values[kRowsPerTask] = {};
  float missing[kRowsPerTask];
  for (Index row = 0; row < count; ++row) values[row] = x.row(begin + row)[column];
  if (number.transform == NumberTransform::kLog) take_signed_logs(values, count);
  const float mean = args.statistics.data[number.statistic];
  const float deviation = args.statistics.data[number.deviation];
  const float largest = largest_standardised(args.outliers);
  for (Whole at{0}; at.column < count; at.column += kLanes) {
    const Floats value = at.load(values);
    const auto is_missing = hn::IsNaN(value.raw);
    Floats scaled = 0.0F;
    if (deviation != 0) scaled = clamp((value - mean) / deviation, -largest, largest);
    at.store(hn::IfThenZeroElse(is_missing, scaled.raw), values);
    at.store(hn::IfThenElseZero(is_missing, Floats(1.0F).raw), missing);
  }
  const Output y = args.result_of(number);
  for (Index row = 0; row < count; ++row) {
    float* target = y.row(begin + row) + number.first_column;
    target[0] = compress_outlier(values[row]);
    target[1] = missing[row];
  }
}

void encode(const EncodeNumbers& args, ThreadPool& pool) {
  pool.run_ranges(args.x.live_rows(), kRowsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    for (Index column = args.first_number; column < args.first_number + args.number_count; ++column) {
      if (args.encodings[column].transform != NumberTransform::kBucket) {
        standardise(args, column, begin, end);
        continue;
      }
      for (Index row = begin; row < end; ++row) args.write(row, column);
    }
  });
}

}  // namespace

void add_number_kernels(Kernels& kernels) { kernels.add(encode); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_number_kernels)
