#pragma once

#include <string>
#include <vector>

#include "tables/id_files.h"
#include "train/report.h"
#include "train/state.h"

namespace din {

/// What a run's data, and the run before it, make of the config's tables. Each vector is by table.
struct JobTables {
  JobTables(const Config& config, const Splits& splits, const EarlierRun* earlier, ThreadPool& pool);

  std::size_t bytes() const;

  TableIndexes indexes;
  RowMaps maps;
  std::vector<std::string> ledgers;
  std::vector<Vectors> pretrained;
  std::vector<std::vector<float>> penalties;  // by row; empty without l2
  std::vector<bool> trains_on_missing_ids;    // Some training row has an empty id for that table.
  std::vector<Report::Table> reports;
};

}  // namespace din
