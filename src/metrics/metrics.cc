#include "metrics/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <vector>

namespace din {
namespace {

struct Scored {
  std::uint64_t group;
  float score;
  bool clicked;
};

void sort_by_score(std::vector<Scored>& rows) {
  std::sort(rows.begin(), rows.end(), [](const Scored& a, const Scored& b) { return a.score < b.score; });
}

/// `rows` are sorted by score.
std::optional<double> area_under_curve(std::span<const Scored> rows) {
  std::uint64_t clicks = 0;
  std::uint64_t misses = 0;
  std::uint64_t doubled_wins = 0;
  for (std::size_t at = 0; at < rows.size();) {
    std::uint64_t tied_clicks = 0;
    std::uint64_t tied_misses = 0;
    for (const float score = rows[at].score; at < rows.size() && rows[at].score == score; ++at) {
      ++(rows[at].clicked ? tied_clicks : tied_misses);
    }
    doubled_wins += tied_clicks * (2 * misses + tied_misses);
    clicks += tied_clicks;
    misses += tied_misses;
  }
  if (clicks == 0 || misses == 0) return std::nullopt;
  return static_cast<double>(doubled_wins) / (2 * static_cast<double>(clicks) * static_cast<double>(misses));
}

/// `rows` are sorted by group, and then by score.
std::optional<double> grouped_area(std::span<const Scored> rows) {
  double weighted = 0;
  double weight = 0;
  for (auto begin = rows.begin(); begin != rows.end();) {
    const auto end = std::find_if(begin, rows.end(), [&](const Scored& row) { return row.group != begin->group; });
    if (const std::optional<double> area = area_under_curve({begin, end})) {
      weighted += *area * static_cast<double>(end - begin);
      weight += static_cast<double>(end - begin);
    }
    begin = end;
  }
  return weight > 0 ? std::optional(weighted / weight) : std::nullopt;
}

}  // namespace

float click_probability(float logit) { return static_cast<float>(1 / (1 + std::exp(-static_cast<double>(logit)))); }

double log_loss(float logit, bool clicked) {
  const double against = clicked ? -logit : logit;
  return std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against)));
}

std::optional<double> auc_of(std::span<const float> scores, std::span<const float> labels) {
  std::vector<Scored> rows;
  for (std::size_t at = 0; at < scores.size(); ++at) rows.push_back({0, scores[at], labels[at] > 0});
  sort_by_score(rows);
  return area_under_curve(rows);
}

Metrics compute_metrics(std::span<const float> logits, std::span<const float> labels,
                        std::span<const std::uint64_t> groups) {
  if (logits.empty()) return {};
  constexpr int kRanges = 10;
  std::array<double, kRanges> gaps{};
  std::vector<Scored> rows(logits.size());
  double loss = 0;
  double right = 0;
  double predicted = 0;
  double clicks = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const Scored row = rows[at] = {groups.empty() ? 0 : groups[at], click_probability(logits[at]), labels[at] > 0};
    loss += log_loss(logits[at], row.clicked);
    right += (row.score >= 0.5F) == row.clicked ? 1 : 0;
    predicted += row.score;
    clicks += labels[at];
    gaps[std::min(static_cast<int>(row.score * kRanges), kRanges - 1)] += static_cast<double>(row.score) - labels[at];
  }

  const auto count = static_cast<double>(rows.size());
  Metrics metrics;
  metrics.logloss = loss / count;
  metrics.accuracy = right / count;
  if (clicks > 0) metrics.calibration = predicted / clicks;
  metrics.ece = 0;
  for (const double gap : gaps) *metrics.ece += std::abs(gap) / count;
  sort_by_score(rows);
  metrics.auc = area_under_curve(rows);
  if (!groups.empty()) {
    std::stable_sort(rows.begin(), rows.end(), [](const Scored& a, const Scored& b) { return a.group < b.group; });
    metrics.gauc = grouped_area(rows);
  }
  return metrics;
}

}  // namespace din
