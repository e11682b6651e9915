#pragma once

#include "device/device.h"
#include "score/log_input.h"

namespace din {

struct CompareOptions {
  std::array<std::string, 2> models;
  std::string input;
  ReadOptions read;
  TableFlags input_flags;
  std::string group;    // empty: the first model's
  std::string metric;   // that alone decides; empty for the first that differs clearly
  std::string task;     // whose figures decide; empty for the first that both models have
  bool strict = false;  // The second model is worse if any figure of any task is, calibration included.
  bool json = false;
  Index top = 0;   // If positive, the clicks' ranks in the catalogue are compared. Without labels it is 10 by default.
  LogScoring log;  // in place of `input`
  Names outcomes;  // of an experiment

  /// Returns the file that has the rows.
  const std::string& rows_file() const {
    if (log.events.empty()) return input;
    return log.pairs.path.empty() ? log.events : log.pairs.path;
  }
};

struct Verdict {
  std::string text;
  bool second_is_worse;
};

/// Scores two models on the same labelled rows. Labels and groups are the columns of the first model's config.
Verdict compare_models(const CompareOptions& options, Device& device);

}  // namespace din
