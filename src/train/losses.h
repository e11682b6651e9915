#pragma once

#include <vector>

#include "core/graph.h"
#include "metrics/metrics.h"

namespace din {

/// The training losses of some steps.
struct Losses {
  double rows = 0;
  /// For each entry of a LossList, the sum over those steps of its loss times the step's rows. It is empty before the
  /// first step.
  std::vector<double> sums;
  Index first_bad_step = 0;  // The first step whose loss was not finite, or 0.

  double sum(std::size_t entry) const { return entry < sums.size() ? sums[entry] : 0; }
};

/// Mean losses, as the reports show them.
struct LossFigures {
  double total = 0;      // of the tasks, each times its weight
  NamedFigures tasks;    // These two are before their weights. A task without a name is only in the total.
  NamedFigures helpers;  // Their names end in "_loss".
};

/// The losses that a run keeps count of: an entry for each name among a graph's objectives, with the tasks first.
class LossList {
 public:
  explicit LossList(const Graph& graph);

  std::size_t size() const { return entries_.size(); }
  std::size_t entry_of(const Objective& objective) const;

  /// Returns the means over the steps that `now` has and `before` has not.
  LossFigures figures(const Losses& now, const Losses& before = {}) const;

 private:
  std::vector<Objective> entries_;
};

}  // namespace din
