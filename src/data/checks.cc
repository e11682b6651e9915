#include "data/checks.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/log.h"
#include "data/order.h"
#include "metrics/metrics.h"

namespace din {
namespace {

/// With fewer rows of a class, chance explains too much.
constexpr double kFewestRows = 8;

float click_of(const Dataset& rows, Index row) { return rows.is_click(row) ? 1 : 0; }

class Inspector {
 public:
  Inspector(const Schema& schema, const Splits& splits)
      : schema_(schema), splits_(splits), rows_(splits.train()), sample_(sample_rows(rows_.rows(), 100'000)) {}

  /// `list_of(row)` gives a list's number.
  template <class ListOf>
  void look_for_padding(const InputColumn& column, const Dataset::List& lists, Index field, const ListOf& list_of) {
    for (const char* filler : {"0", "-1"}) {
      const std::uint32_t code = splits_.dictionaries[column.table].find(filler);
      double padded = 0;
      Index length = 0;
      bool one_length = true;
      for (const Index row : sample_) {
        const Index list = list_of(row);
        const auto is_filler = [&](Index at) { return lists.words(list)[at * lists.fields + field] == code; };
        const Index size = lists.length(list);
        if (code == 0 || size < 2 || !((is_filler(0) && is_filler(1)) || (is_filler(size - 2) && is_filler(size - 1))))
          continue;
        ++padded;
        one_length &= std::exchange(length, size) == size || padded == 1;
      }
      const double share = padded / static_cast<double>(sample_.size());
      if (padded < 3 || share < (one_length ? 0.05 : 0.5)) continue;
      warnings.push_back(
          fmt::format("{} seems to be padded with {}: {:.0f}% of the training rows' lists start or end with a run of "
                      "it.\n  din takes it for an id like any other, and needs no padding. Remove it.",
                      column.name, filler, 100 * share));
    }
  }

  /// `for_words(row, visit)` calls `visit` with each of the row's words in the column.
  template <class ForWords>
  void look_for_emptiness(const InputColumn& column, const ForWords& for_words) {
    bool has_value = column.forest != nullptr;
    for (Index row = 0; row < rows_.rows() && !has_value; ++row)
      for_words(row, [&](std::uint32_t word) { has_value |= holds_a_value(rows_, column, word); });
    if (!has_value)
      warnings.push_back(fmt::format(
          "{} is empty in every training row.\n  Check the step that wrote it, or leave the column out.", column.name));
  }

  /// With the wrong separator, each history is one long id.
  void look_for_unsplit_history(std::size_t history, Index field, const std::string& file) {
    const InputColumn& column = schema_.histories[history].events[field];
    const Dataset::List& list = rows_.lists[history];
    const Vocabulary& ids = splits_.dictionaries[column.table];
    if (std::any_of(sample_.begin(), sample_.end(), [&](Index row) { return list.length(row) > 1; })) return;
    for (const char separator : std::string_view("^ ,;:/#~|")) {
      double joined = 0;
      double known = 0;  // of those: the rows whose first piece is an id of its own
      for (const Index row : sample_) {
        const std::uint32_t code = list.length(row) > 0 ? list.words(row)[field] : 0;
        const std::string_view id = code > 0 ? ids.id(code) : "";
        if (id.find(separator) == id.npos || is_target(history, field, code)) continue;
        ++joined;
        if (ids.find(id.substr(0, id.find(separator))) > 0) ++known;
      }
      if (joined < 0.3 * static_cast<double>(sample_.size())) continue;
      const std::string complaint = fmt::format(
          "no history has more than one id in {}, and most of those hold \"{}\".\n  If that parts their ids, set "
          "data.list_separator to it.",
          column.name, separator);
      if (joined >= kFewestRows && known >= 0.5 * joined) throw InputError(file + ": " + complaint);
      return warnings.push_back(complaint);
    }
  }

  void look_for_new_targets(Split split) {
    const InputColumns singles = schema_.singles();
    const Index column = item_column(singles, splits_.training_ids);
    const Dataset* rows = splits_.rows(split);
    if (column < 0 || rows == nullptr || static_cast<double>(rows->rows()) < kFewestRows) return;
    const auto is_new = [&](Index row) {
      return rows->singles_of(row)[column] > splits_.training_ids[singles[column].table];
    };
    const std::vector<std::uint32_t> sample = sample_rows(rows->rows(), 100'000);
    if (!std::all_of(sample.begin(), sample.end(), is_new)) return;
    warnings.push_back(
        fmt::format("no {} of data.{} occurs in the training rows.\n  Check that both files write the ids alike.",
                    singles[column].name, kSplitNames[split]));
  }

  std::vector<std::string> warnings;

 private:
  bool is_target(std::size_t history, Index field, std::uint32_t code) {
    std::unordered_set<std::uint32_t>& targets = targets_[history];
    if (targets.empty()) {
      for (const Index row : sample_) targets.insert(rows_.singles_of(row)[schema_.first_target(history) + field]);
    }
    return targets.contains(code);
  }

  const Schema& schema_;
  const Splits& splits_;
  const Dataset& rows_;
  std::vector<std::uint32_t> sample_;
  std::unordered_map<std::size_t, std::unordered_set<std::uint32_t>> targets_;  // by history
};

}  // namespace

bool holds_a_value(const Dataset& rows, const InputColumn& column, std::uint32_t word) {
  if (column.is_bag()) return rows.bags[column.table].length(word) > 0;
  return column.kind == InputColumn::kNumber ? !std::isnan(number_in(word)) : word != 0;
}

std::vector<std::string> find_suspicions(const Schema& schema, const Splits& splits, const std::string& file,
                                         bool are_prepared) {
  const Dataset& rows = splits.train();
  Inspector inspector(schema, splits);
  const InputColumns singles = schema.singles();
  for (Index at = 0; at < std::ssize(singles); ++at) {
    if (!singles[at].family.empty()) continue;
    inspector.look_for_emptiness(singles[at], [&](Index row, const auto& visit) { visit(rows.singles_of(row)[at]); });
    if (singles[at].is_bag())
      inspector.look_for_padding(singles[at], rows.bags[singles[at].table], 0,
                                 [&](Index row) { return rows.singles_of(row)[at]; });
  }
  for (std::size_t history = 0; history < schema.histories.size(); ++history) {
    const Dataset::List& list = rows.lists[history];
    const InputColumns lists = schema.histories[history].lists();
    for (Index at = 0; at < std::ssize(lists); ++at) {
      inspector.look_for_emptiness(lists[at], [&](Index row, const auto& visit) {
        for (Index event = 0; event < list.length(row); ++event) visit(list.words(row)[event * list.fields + at]);
      });
    }
    const InputColumns& events = schema.histories[history].events;
    const Index field = item_column(events, splits.training_ids);
    if (field < 0) continue;
    inspector.look_for_padding(events[field], list, field, [](Index row) { return row; });
    if (!are_prepared) inspector.look_for_unsplit_history(history, field, file);
  }
  for (const Split split : {kValid, kTest}) inspector.look_for_new_targets(split);
  rows.note_read(Dataset::kResidentRows);
  return inspector.warnings;
}

std::array<std::optional<double>, 3> popularity_auc(const Schema& schema, const Splits& splits) {
  std::array<std::optional<double>, 3> areas;
  const Index column = item_column(schema.singles(), splits.training_ids);
  if (column < 0 || schema.tasks[schema.click_task].predicts_number()) return areas;
  const Dataset& train = splits.train();
  std::vector<Index> clicks(splits.training_ids[schema.singles()[column].table] + 1);
  train.for_rows([&](Index row) { clicks[train.singles_of(row)[column]] += train.is_click(row) ? 1 : 0; });
  for (const Split split : {kValid, kTest}) {
    const Dataset* rows = splits.rows(split);
    if (rows == nullptr) continue;
    std::vector<float> scores;
    std::vector<float> labels;
    rows->for_rows([&](Index row) {
      if (std::isnan(rows->label(row, rows->click_task))) return;
      labels.push_back(click_of(*rows, row));
      const std::uint32_t item = rows->singles_of(row)[column];
      scores.push_back(item > 0 && item < clicks.size() ? static_cast<float>(clicks[item]) : 0);
    });
    areas[split] = auc_of(scores, labels);
  }
  return areas;
}

}  // namespace din
