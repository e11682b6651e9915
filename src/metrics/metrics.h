#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace din {

/// A figure that is undefined is absent.
struct Metrics {
  std::optional<double> auc;          // exact; a tie counts half
  std::optional<double> gauc;         // each group's AUC, weighted by its rows; groups of one class are skipped
  std::optional<double> logloss;      // from the logits, so it stays finite where a score rounds to 0 or 1
  std::optional<double> accuracy;     // a score of 0.5 or more predicts a click
  std::optional<double> calibration;  // predicted clicks over real clicks
  std::optional<double> ece;          // the mean gap between score and click rate, over ten equal ranges of score
};

/// The score that users see.
float click_probability(float logit);

double log_loss(float logit, bool clicked);

/// For scores on any scale, none of which is NaN.
std::optional<double> auc_of(std::span<const float> scores, std::span<const float> labels);

/// `labels` are 0 or 1, and no logit is NaN. `groups` may be empty.
Metrics compute_metrics(std::span<const float> logits, std::span<const float> labels,
                        std::span<const std::uint64_t> groups);

}  // namespace din
