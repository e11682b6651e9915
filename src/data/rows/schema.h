// Which columns a model reads. Tables are named by their index.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/task.h"
#include "data/forests/forest.h"
#include "layers/numbers.h"
#include "layers/retrieval.h"

namespace din {

struct ForestFeature {
  enum Use { kScore, kResidual, kLeaves };

  Forest forest;
  std::string stored;  // the forest as a saved model has it
  std::string scope;   // its place in the config, such as "features.2."
  Use use = kScore;
  Index task = 0;  // A residual is added to this task's output.
  Index dim = 16;  // these two for kLeaves
  bool takes_mean = true;

  /// Within a saved model's forests/.
  std::string file_name() const { return scope + "json"; }
};

struct InputColumn {
  enum Kind { kId, kSumOfIds, kMeanOfIds, kNumber, kForest };

  std::string name;
  std::size_t table = 0;
  Index size = 0;  // if declared: its ids are the integers from 0 up to this
  Kind kind = kId;
  bool of_item = false;  // it describes the target, so it changes with it
  NumberSpec number;
  std::string family;  // If it is one of the numbers of a counter or of a vector, this names them all.
  std::string scope;   // of a number's statistics: its place in the config, such as "features.2."

  std::string padding;  // If this is set, a list loses the runs of this id at both of its ends.

  // If this is set, the column stands for all these numbers, and its one word is a row of Dataset::vectors.
  std::shared_ptr<const std::vector<InputColumn>> elements;

  bool counts_by_item = false;  // It is a counter's number that differs from one target to the next.
  bool feeds_shortlist = false;
  bool is_age = false;  // It is a history's field "@age".

  // A forest reads float64 numbers, so each of its columns is here twice: for the low word, and for the high one.
  std::shared_ptr<const ForestFeature> forest;
  Index forest_word = 0;

  bool has_table() const { return kind != kNumber && kind != kForest; }
  /// Returns whether its cells are numbers, and not ids or a forest's categories.
  bool holds_numbers() const {
    return forest ? forest->forest.columns[forest_word / 2].categories.empty() : kind == kNumber;
  }

  /// Whether a row, or an event, has any number of ids in it.
  bool is_bag() const { return kind == kSumOfIds || kind == kMeanOfIds; }
};

using InputColumns = std::vector<InputColumn>;

/// Returns the columns with its elements in the place of each that has some.
inline InputColumns with_elements(std::span<const InputColumn> columns) {
  InputColumns all;
  for (const InputColumn& column : columns) {
    const std::span<const InputColumn> own = column.elements ? std::span(*column.elements) : std::span(&column, 1);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

struct HistorySpec {
  std::string name;
  Index max_length = 100;
  InputColumns targets;    // a value a row, for each field that has a target
  InputColumns events;     // a list, for each of those fields, in the target's table
  InputColumns negatives;  // the same again, for all those fields or none
  InputColumns context;    // a list, for each field without a target

  std::optional<RetrievalSpec> retrieval;
  bool learns_positions = false;
  bool adds_fields = false;  // The fields with a target are added up, and not set side by side.

  /// The columns with a list a row.
  InputColumns lists() const {
    InputColumns columns = events;
    columns.insert(columns.end(), context.begin(), context.end());
    columns.insert(columns.end(), negatives.begin(), negatives.end());
    return columns;
  }
};

struct Schema {
  Tasks tasks{Task{}};
  Index click_task = 0;         // Its label says which rows are clicks, for down-sampling, drawn negatives and checks.
  std::string request;          // empty for none
  std::string group;            // empty for none
  bool requires_group = false;  // if not, a file may lack it
  std::string weight;           // empty for none
  InputColumns features;
  std::vector<HistorySpec> histories;
  Outliers outliers = Outliers::kCompress;

  /// The columns with one value a row: the features, then each history's targets.
  InputColumns row_features() const {
    InputColumns columns = features;
    for (const HistorySpec& history : histories) {
      columns.insert(columns.end(), history.targets.begin(), history.targets.end());
    }
    return columns;
  }

  /// Where a history's targets begin among the row features.
  Index first_target(std::size_t history) const {
    Index column = std::ssize(features);
    for (std::size_t earlier = 0; earlier < history; ++earlier) column += std::ssize(histories[earlier].targets);
    return column;
  }

  /// Without the columns that only training reads.
  Schema for_scoring() const {
    Schema schema = *this;
    schema.weight.clear();
    schema.requires_group = false;
    for (HistorySpec& history : schema.histories) history.negatives.clear();
    return schema;
  }
};

/// Which of `columns` tells items apart: of those with one id of the item, the first with the most ids. -1 for none.
inline Index item_column(const InputColumns& columns, const std::vector<Index>& id_counts) {
  Index best = -1;
  for (Index at = 0; at < std::ssize(columns); ++at) {
    if (columns[at].kind != InputColumn::kId || !columns[at].of_item) continue;
    if (best < 0 || id_counts[columns[at].table] > id_counts[columns[best].table]) best = at;
  }
  return best;
}

}  // namespace din
