// Which columns a model reads. Tables are named by their index.
#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"

namespace din {

struct IdColumn {
  std::string name;
  std::size_t table = 0;
};

struct HistorySpec {
  std::string name;
  Index max_length = 100;
  std::vector<IdColumn> targets;    // one id a row, for each field
  std::vector<IdColumn> events;     // a list of ids, for each field, in the target's table
  std::vector<IdColumn> negatives;  // the same again, for all fields or none

  /// The columns with a list a row.
  std::vector<IdColumn> lists() const {
    std::vector<IdColumn> columns = events;
    columns.insert(columns.end(), negatives.begin(), negatives.end());
    return columns;
  }
};

struct Schema {
  std::string label = "label";
  std::string group;  // empty for none
  std::vector<IdColumn> features;
  std::vector<HistorySpec> histories;

  /// The columns with one id a row: the features, then each history's targets.
  std::vector<IdColumn> singles() const {
    std::vector<IdColumn> columns = features;
    for (const HistorySpec& history : histories) {
      columns.insert(columns.end(), history.targets.begin(), history.targets.end());
    }
    return columns;
  }

  /// Where a history's targets begin among the singles.
  Index first_target(std::size_t history) const {
    Index column = std::ssize(features);
    for (std::size_t earlier = 0; earlier < history; ++earlier) column += std::ssize(histories[earlier].targets);
    return column;
  }

  /// Without the columns that only training reads.
  Schema for_scoring() const {
    Schema schema = *this;
    for (HistorySpec& history : schema.histories) history.negatives.clear();
    return schema;
  }
};

}  // namespace din
