#include "data/rows/checks.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "data/rows/leaks.h"
#include "data/rows/order.h"
#include "metrics/metrics.h"

namespace din {
namespace {

float click_of(const Dataset& rows, Index row) { return rows.is_click(row) ? 1 : 0; }

/// `for_words(row, visit)` calls `visit` with each of the row's words in the column.
template <class ForWords>
bool is_always_empty(const Dataset& rows, const InputColumn& column, const ForWords& for_words) {
  bool has_value = column.forest != nullptr;
  for (Index row = 0; row < rows.rows() && !has_value; ++row)
    for_words(row, [&](std::uint32_t word) { has_value |= holds_a_value(rows, column, word); });
  return !has_value;
}

/// `column` is the item's place among the row features.
bool has_only_new_targets(const Dataset& rows, Index column, Index training_ids) {
  constexpr Index kFewestRows = 8;  // With fewer, chance explains too much.
  const auto is_new = [&](Index row) { return rows.row_features_of(row)[column] > training_ids; };
  return rows.rows() >= kFewestRows && std::ranges::all_of(sample_rows(rows.rows(), kCheckedRows), is_new);
}

}  // namespace

bool holds_a_value(const Dataset& rows, const InputColumn& column, std::uint32_t word) {
  if (column.is_bag()) return rows.bags[column.table].length(word) > 0;
  return column.kind == InputColumn::kNumber ? !std::isnan(number_in(word)) : word != 0;
}

std::vector<std::string> find_suspicions(const Schema& schema, const Splits& splits) {
  const Dataset& rows = splits.train();
  std::vector<std::string> warnings;
  const auto look_for_emptiness = [&](const InputColumn& column, const auto& for_words) {
    if (!is_always_empty(rows, column, for_words)) return;
    warnings.push_back(fmt::format(
        "{} is empty in every training row.\n  Check the step that wrote it, or leave the column out.", column.name));
  };
  const InputColumns row_features = schema.row_features();
  for (Index at = 0; at < std::ssize(row_features); ++at) {
    if (row_features[at].family.empty())
      look_for_emptiness(row_features[at], [&](Index row, const auto& visit) { visit(rows.row_features_of(row)[at]); });
  }
  for (std::size_t history = 0; history < schema.histories.size(); ++history) {
    const Dataset::List& list = rows.lists[history];
    const InputColumns lists = schema.histories[history].lists();
    for (Index at = 0; at < std::ssize(lists); ++at) {
      look_for_emptiness(lists[at], [&](Index row, const auto& visit) {
        for (Index event = 0; event < list.length(row); ++event) visit(list.words(row)[event * list.fields + at]);
      });
    }
  }
  const Index item = item_column(row_features, splits.training_ids);
  for (const Split split : {kValid, kTest}) {
    const Dataset* held_out = splits.rows(split);
    if (item < 0 || held_out == nullptr ||
        !has_only_new_targets(*held_out, item, splits.training_ids[row_features[item].table]))
      continue;
    warnings.push_back(
        fmt::format("no {} of data.{} occurs in the training rows.\n  Check that both files write the ids alike.",
                    row_features[item].name, kSplitNames[split]));
  }
  rows.note_read(Dataset::kResidentRows);
  return warnings;
}

std::array<std::optional<double>, 3> popularity_auc(const Schema& schema, const Splits& splits) {
  std::array<std::optional<double>, 3> areas;
  const Index column = item_column(schema.row_features(), splits.training_ids);
  if (column < 0 || schema.tasks[schema.click_task].predicts_number()) return areas;
  const Dataset& train = splits.train();
  std::vector<Index> clicks(splits.training_ids[schema.row_features()[column].table] + 1);
  train.for_rows([&](Index row) { clicks[train.row_features_of(row)[column]] += train.is_click(row) ? 1 : 0; });
  for (const Split split : {kValid, kTest}) {
    const Dataset* rows = splits.rows(split);
    if (rows == nullptr) continue;
    std::vector<float> scores;
    std::vector<float> labels;
    rows->for_rows([&](Index row) {
      if (std::isnan(rows->label(row, rows->click_task))) return;
      labels.push_back(click_of(*rows, row));
      const std::uint32_t item = rows->row_features_of(row)[column];
      scores.push_back(item > 0 && item < clicks.size() ? static_cast<float>(clicks[item]) : 0);
    });
    areas[split] = auc_of(scores, labels);
  }
  return areas;
}

}  // namespace din
