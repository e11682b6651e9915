#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/thread_pool.h"

namespace din {

/// One figure of two models, and a 95% interval for the second's less the first's.
struct Difference {
  double first;
  double second;
  double low;
  double high;
};

struct Comparison {
  static constexpr Index kResamples = 1000;
  static constexpr std::array kNames{"auc", "gauc", "logloss", "calibration_gap"};
  /// The place of the last: how far the predicted clicks over the real ones lie from 1.
  static constexpr std::size_t kCalibrationGap = 3;

  Index groups = 0;
  std::array<std::optional<Difference>, kNames.size()> figures;  // as kNames; absent where undefined
};

/// A paired bootstrap: each resample draws whole groups, since one user's rows are alike, and scores both models on the
/// same draw. The intervals are percentiles, and a function of the arguments alone. Without groups it draws rows.
Comparison compare_logits(std::span<const float> first, std::span<const float> second, std::span<const float> labels,
                          std::span<const std::uint64_t> groups, ThreadPool& pool);

}  // namespace din
