#include "train/diagnosis.h"

#include <algorithm>
#include <bit>
#include <map>

#include "core/log.h"
#include "metrics/predictions.h"
#include "score/evaluation.h"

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
Diagnosis::Slices slice_by(const Dataset& rows, std::span<const float> predictions, const Count& count_of) {
  std::map<Index, std::array<std::vector<float>, 2>> parts;
  rows.for_rows([&](Index row) {
    const float label = rows.label(row, rows.click_task);
    if (std::isnan(label)) return;
    auto& [own_scores, labels] = parts[static_cast<Index>(std::bit_floor<std::uint64_t>(count_of(row)))];
    own_scores.push_back(click_probability(predictions[row * rows.task_count + rows.click_task]));
    labels.push_back(label);
  });
  Diagnosis::Slices slices;
  for (const auto& [least, part] : parts)
    slices.push_back({least, std::max(least, 2 * least - 1), std::ssize(part[0]), auc_of(part[0], part[1])});
  return slices;
}

Diagnosis::Curves curves_of(const Task& task, const TaskRows& rows) {
  ScoresAndLabels sorted;
  for (std::size_t row = 0; row < rows.labels.size(); ++row)
    sorted.emplace_back(score_of(task, rows.predictions[row]), rows.labels[row]);
  std::sort(sorted.rbegin(), sorted.rend());
  Diagnosis::Curves curves;
  if (!task.predicts_number()) curves.roc = roc_curve(sorted);
  if (task.loss != TaskLoss::kSoftmax) curves.calibration = calibration_curve(sorted);
  return curves;
}

Diagnosis::ByColumn figures_by(const KeptColumn& column, const Tasks& tasks, const std::vector<double>& deviations,
                               const Predicted& all) {
  constexpr std::size_t kMostValues = 50;
  if (std::ssize(column.codes) != all.count())
    throw InputError(
        fmt::format("the held-out rows changed while they were read for the report's column {}.", quote(column.name)));
  std::vector<std::vector<std::uint32_t>> members(column.values.size() + 1);
  for (std::uint32_t row = 0; row < column.codes.size(); ++row) members[column.codes[row]].push_back(row);
  std::erase_if(members, [](const auto& rows) { return rows.empty(); });
  std::stable_sort(members.begin(), members.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  members.resize(std::min(members.size(), kMostValues));

  Diagnosis::ByColumn figures{column.name};
  for (const std::vector<std::uint32_t>& rows : members) {
    std::vector<float> predictions;
    for (const std::size_t row : rows)
      std::copy_n(&all.predictions[row * tasks.size()], tasks.size(), std::back_inserter(predictions));
    const std::uint32_t code = column.codes[rows[0]];
    figures.entries.push_back({std::string(code > 0 ? column.values.id(code) : ""), std::ssize(rows),
                               evaluate_tasks(tasks, deviations, {all.data, predictions, rows})});
  }
  // Shorter values come first, so that numbers stand in their order.
  std::sort(figures.entries.begin(), figures.entries.end(), [](const auto& a, const auto& b) {
    return a.value.size() != b.value.size() ? a.value.size() < b.value.size() : a.value < b.value;
  });
  return figures;
}

}  // namespace

Diagnosis diagnose(const Schema& schema, const Splits& splits, Split split, std::span<const float> predictions,
                   const std::vector<double>& deviations, const std::vector<KeptColumn>& columns) {
  const Dataset& rows = *splits.rows(split);
  const Predicted all{rows, predictions};
  Diagnosis diagnosis{split};
  for (Index task = 0; task < rows.task_count; ++task)
    diagnosis.curves.push_back(curves_of(schema.tasks[task], all.of_task(task)));
  for (const KeptColumn& kept : columns) diagnosis.by_column.push_back(figures_by(kept, schema.tasks, deviations, all));
  if (schema.tasks[schema.click_task].predicts_number()) return diagnosis;

  for (const Dataset::List& list : rows.lists)
    diagnosis.by_length.push_back(slice_by(rows, predictions, [&](Index row) { return list.length(row); }));

  const Index column = item_column(schema.row_features(), splits.training_ids);
  if (column < 0) return diagnosis;
  std::vector<std::uint32_t> counts(splits.training_ids[schema.row_features()[column].table] + 1);
  splits.train().for_rows([&](Index row) { ++counts[splits.train().row_features_of(row)[column]]; });
  diagnosis.by_frequency = slice_by(rows, predictions, [&](Index row) {
    const std::uint32_t item = rows.row_features_of(row)[column];
    return item > 0 && item < counts.size() ? counts[item] : 0;
  });
  return diagnosis;
}

}  // namespace din
