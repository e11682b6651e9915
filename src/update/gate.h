#pragma once

#include "update/scored_rows.h"

namespace din {

/// Two models' figures on the rows that both have scored.
struct GateResult {
  Index rows = 0;
  std::string worse;   // In words, the first figure by which the second is clearly worse. It may be empty.
  std::string better;  // The same for better, but only of the first task or, without tasks, of the ranking.
  Json differences = Json::object();  // by figure: the second's less the first's, and its interval
};

/// A figure is clearly worse if resampling the users puts it well beyond a small margin.
GateResult compare_forecasts(const ScoredNewRows& first, const ScoredNewRows& second, ThreadPool& pool);

}  // namespace din
