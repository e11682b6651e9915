#include "train/diagnosis.h"

#include <algorithm>
#include <bit>
#include <map>

#include "metrics/metrics.h"

namespace din {
namespace {

using ScoresAndLabels = std::vector<std::pair<float, float>>;  // the highest score first

std::vector<Diagnosis::Point> roc_curve(const ScoresAndLabels& rows) {
  constexpr double kStep = 0.005;
  double all_clicks = 0;
  for (const auto& [score, label] : rows) all_clicks += label;
  const double all_misses = static_cast<double>(rows.size()) - all_clicks;
  if (all_clicks == 0 || all_misses == 0) return {};
  std::vector<Diagnosis::Point> curve{{0, 0}};
  double clicks = 0;
  for (std::size_t above = 1; above <= rows.size(); ++above) {
    clicks += rows[above - 1].second;
    const Diagnosis::Point point{(static_cast<double>(above) - clicks) / all_misses, clicks / all_clicks};
    const bool has_moved = point[0] + point[1] >= curve.back()[0] + curve.back()[1] + kStep;
    if (above == rows.size() || (has_moved && rows[above].first != rows[above - 1].first)) curve.push_back(point);
  }
  return curve;
}

std::vector<Diagnosis::Point> calibration_curve(const ScoresAndLabels& rows) {
  std::vector<Diagnosis::Point> curve;
  for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    Diagnosis::Point sums{};
    // Ties stay together, since they are sorted by label.
    for (; end < rows.size() && (20 * (end - begin) < rows.size() || rows[end].first == rows[end - 1].first); ++end)
      sums = {sums[0] + rows[end].first, sums[1] + rows[end].second};
    const auto count = static_cast<double>(end - begin);
    curve.push_back({sums[0] / count, sums[1] / count});
  }
  return curve;
}

template <class Count>
Diagnosis::Slices slice_by(const Dataset& rows, std::span<const float> scores, const Count& count_of) {
  std::map<Index, std::array<std::vector<float>, 2>> parts;
  rows.for_rows([&](Index row) {
    auto& [own_scores, labels] = parts[static_cast<Index>(std::bit_floor<std::uint64_t>(count_of(row)))];
    own_scores.push_back(scores[row]);
    labels.push_back(rows.labels[row]);
  });
  Diagnosis::Slices slices;
  for (const auto& [least, part] : parts)
    slices.push_back({least, std::max(least, 2 * least - 1), std::ssize(part[0]), auc_of(part[0], part[1])});
  return slices;
}

}  // namespace

Diagnosis diagnose(const Schema& schema, const Splits& splits, Split split, std::span<const float> logits) {
  const Dataset& rows = *splits.rows(split);
  std::vector<float> scores;
  ScoresAndLabels sorted;
  rows.for_rows(
      [&](Index row) { sorted.emplace_back(scores.emplace_back(click_probability(logits[row])), rows.labels[row]); });
  std::sort(sorted.rbegin(), sorted.rend());
  Diagnosis diagnosis{split, roc_curve(sorted), calibration_curve(sorted)};
  for (const Dataset::List& list : rows.lists)
    diagnosis.by_length.push_back(slice_by(rows, scores, [&](Index row) { return list.length(row); }));

  const Index column = item_column(schema.singles(), splits.training_ids);
  if (column < 0) return diagnosis;
  std::vector<std::uint32_t> counts(splits.training_ids[schema.singles()[column].table] + 1);
  splits.train().for_rows([&](Index row) { ++counts[splits.train().singles_of(row)[column]]; });
  diagnosis.by_frequency = slice_by(rows, scores, [&](Index row) {
    const std::uint32_t item = rows.singles_of(row)[column];
    return item > 0 && item < counts.size() ? counts[item] : 0;
  });
  return diagnosis;
}

}  // namespace din
