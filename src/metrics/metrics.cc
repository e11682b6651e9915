#include "metrics/metrics.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace din {
namespace {

/// A row as a number that sorts as its score does. The lowest bit tells a click.
std::uint64_t sort_key(float score, bool clicked) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);  // -0 ties with 0
  return std::uint64_t{score < 0 ? ~bits : bits | 1U << 31} << 1 | (clicked ? 1 : 0);
}

/// `keys` are sorted.
std::optional<double> area_under_curve(std::span<const std::uint64_t> keys) {
  std::uint64_t clicks = 0;
  std::uint64_t misses = 0;
  std::uint64_t doubled_wins = 0;
  for (std::size_t at = 0; at < keys.size();) {
    const std::size_t first = at;
    std::uint64_t tied_clicks = 0;
    for (; at < keys.size() && keys[at] >> 1 == keys[first] >> 1; ++at) tied_clicks += keys[at] & 1;
    const std::uint64_t tied_misses = at - first - tied_clicks;
    doubled_wins += tied_clicks * (2 * misses + tied_misses);
    clicks += tied_clicks;
    misses += tied_misses;
  }
  if (clicks == 0 || misses == 0) return std::nullopt;
  return static_cast<double>(doubled_wins) / (2 * static_cast<double>(clicks) * static_cast<double>(misses));
}

std::optional<double> sorted_area(std::span<std::uint64_t> keys) {
  hwy::Sorter()(keys.data(), keys.size(), hwy::SortAscending());
  return area_under_curve(keys);
}

/// Leaves `keys` in another order.
std::optional<double> grouped_area(std::span<std::uint64_t> keys, std::span<const std::uint64_t> groups) {
  std::vector<hwy::uint128_t> rows(keys.size());
  for (std::size_t at = 0; at < keys.size(); ++at) rows[at] = {.lo = keys[at], .hi = groups[at]};
  hwy::Sorter()(rows.data(), rows.size(), hwy::SortAscending());
  double weighted = 0;
  double weight = 0;
  for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    for (; end < rows.size() && rows[end].hi == rows[begin].hi; ++end) keys[end] = rows[end].lo;
    if (const std::optional<double> area = area_under_curve(keys.subspan(begin, end - begin))) {
      weighted += *area * static_cast<double>(end - begin);
      weight += static_cast<double>(end - begin);
    }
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
  std::vector<std::uint64_t> keys(scores.size());
  for (std::size_t at = 0; at < keys.size(); ++at) keys[at] = sort_key(scores[at], labels[at] > 0);
  return sorted_area(keys);
}

std::optional<double> grouped_auc_of(std::span<const float> scores, std::span<const float> labels,
                                     std::span<const std::uint64_t> groups) {
  std::vector<std::uint64_t> keys(scores.size());
  for (std::size_t at = 0; at < keys.size(); ++at) keys[at] = sort_key(scores[at], labels[at] > 0);
  return grouped_area(keys, groups);
}

Metrics compute_metrics(std::span<const float> logits, std::span<const float> labels,
                        std::span<const std::uint64_t> groups) {
  if (logits.empty()) return {};
  constexpr int kRanges = 10;
  std::array<double, kRanges> gaps{};
  std::vector<std::uint64_t> keys(logits.size());
  double loss = 0;
  double right = 0;
  double predicted = 0;
  double clicks = 0;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    const float score = click_probability(logits[at]);
    const bool clicked = labels[at] > 0;
    keys[at] = sort_key(score, clicked);
    loss += log_loss(logits[at], clicked);
    right += (score >= 0.5F) == clicked ? 1 : 0;
    predicted += score;
    clicks += labels[at];
    gaps[std::min(static_cast<int>(score * kRanges), kRanges - 1)] += static_cast<double>(score) - labels[at];
  }

  const auto count = static_cast<double>(keys.size());
  Metrics metrics;
  metrics.logloss = loss / count;
  metrics.accuracy = right / count;
  if (clicks > 0) metrics.calibration = predicted / clicks;
  metrics.ece = 0;
  for (const double gap : gaps) *metrics.ece += std::abs(gap) / count;
  if (!groups.empty()) metrics.gauc = grouped_area(keys, groups);
  metrics.auc = sorted_area(keys);
  return metrics;
}

}  // namespace din
