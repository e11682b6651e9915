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
  std::vector<IdColumn> targets;  // one id a row, for each field
  std::vector<IdColumn> events;   // a list of ids, for each field, in the target's table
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
};

}  // namespace din
