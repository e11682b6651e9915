#pragma once

#include "metrics/metrics.h"
#include "score/scorer.h"

namespace din {

/// How much each input matters, by permutation: its values are shuffled among a sample of held-out rows, which are then
/// scored again. Inputs that stand in for each other, such as an item and its author, can each seem unimportant.
struct Importance {
  struct Input {
    std::string name;  // of a column, or of a history
    bool is_history;
    Metrics shuffled;
  };

  Index rows = 0;
  Metrics intact;
  std::vector<Input> inputs;
};

/// Returns the size of a sample whose scoring takes a small share of the time that training on `trained_rows` took, or
/// 0 if that sample would be too small to show anything.
Index affordable_importance_rows(const Schema& schema, const Dataset& data, Index trained_rows);

/// All ranks call it together. The sample and the shuffles are a function of the arguments.
Importance measure_importance(const Schema& schema, const Dataset& data, const RowMaps& maps, Index most_rows,
                              const std::vector<double>& deviations, Scorer& scorer);

}  // namespace din
