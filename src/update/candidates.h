#pragma once

#include "update/scored_rows.h"

namespace din {

/// A run in the workshop that has learned the log to its end.
struct Candidate {
  Path run;
  ScoredNewRows scored;
  std::optional<Time> since;  // If it has learned only the rows from a change on, that change's time.
};

/// Makes candidates in a folder, on all ranks together.
class Workshop {
 public:
  Workshop(Path folder, Device& device) : folder_(std::move(folder)), device_(device) {}

  /// Takes a config from config_of_update(), and its rows if they have been read.
  Candidate update(const Config& config, std::optional<JobRows> rows = {});

  /// Trains as din_train does, chooses the epoch on the rows that `config` holds out, and then learns those. The rows
  /// from `compared_from` on are scored once all before them have been learned.
  Candidate train(const Config& config, std::optional<Time> compared_from);

 private:
  Path next_run() { return folder_ / fmt::format("run-{}", ++runs_); }

  Path folder_;
  Device& device_;
  Index runs_ = 0;
};

}  // namespace din
