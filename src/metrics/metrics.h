#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace din {

using NamedFigures = std::vector<std::pair<std::string, double>>;

/// A figure that is undefined is absent.
struct Metrics {
  std::optional<double> auc;          // exact; a tie counts half
  std::optional<double> gauc;         // each group's AUC, weighted by its rows; groups of one class are skipped
  std::optional<double> logloss;      // from the logits, so it stays finite where a score rounds to 0 or 1
  std::optional<double> accuracy;     // a score of 0.5 or more predicts a click
  std::optional<double> calibration;  // predicted clicks over real clicks
  std::optional<double> ece;          // the mean gap between score and click rate, over ten equal ranges of score

  std::optional<double> request_auc;   // as gauc, with each request as a group
  std::optional<double> request_ndcg;  // the mean over the requests with both classes
  std::optional<double> mae;           // These two are of a number, in the label's own unit.
  std::optional<double> rmse;
  std::optional<double> loss;  // Only named tasks have it. Beside `tasks` it is their weighted total.
  NamedFigures of_catalogue;   // These are a shortlist's, such as hr@10.

  // A model with named tasks has each one's figures in `tasks`, and the first one's also above.
  std::string task;
  std::vector<Metrics> tasks;
};

/// The score that users see.
float click_probability(float logit);

double log_loss(float logit, bool clicked);

/// For scores on any scale, none of which is NaN.
std::optional<double> auc_of(std::span<const float> scores, std::span<const float> labels);

/// Returns each group's AUC, weighted by its rows.
std::optional<double> grouped_auc_of(std::span<const float> scores, std::span<const float> labels,
                                     std::span<const std::uint64_t> groups);

/// `labels` are 0 or 1, and no logit is NaN. `groups` may be empty.
Metrics compute_metrics(std::span<const float> logits, std::span<const float> labels,
                        std::span<const std::uint64_t> groups);

}  // namespace din
