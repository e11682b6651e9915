// The columns that --explain adds to a file of scores.
#pragma once

#include <string>
#include <vector>

#include "score/model_input.h"
#include "score/results.h"
#include "score/scorer.h"

namespace din {

/// For each history, its `top` most attended events: NAME_item_I, NAME_position_I and NAME_weight_I, with I from 1.
/// Position 1 is the newest event, and it wins ties. A short history leaves cells empty.
class Explanation {
 public:
  /// Throws InputError if the model has no attention.
  Explanation(const LoadedModel& model, Index top);

  void add_columns(ResultColumns& columns) const;
  void append_cells(const ModelInput& input, const Scorer::Attention& attention, Index row, std::string& cells) const;

 private:
  Schema schema_;
  Index top_;
  std::vector<Index> item_fields_;  // by history; -1 if all its fields are pooled
};

}  // namespace din
