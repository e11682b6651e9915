// The columns that --explain adds to a file of scores.
#pragma once

#include <string>
#include <vector>

#include "score/saved_model.h"
#include "score/scorer.h"

namespace din {

/// For each history, its `top` most attended events: NAME_item_I, NAME_position_I and NAME_weight_I, with I from 1.
/// Position 1 is the newest event, and it wins ties. A short history leaves cells empty.
class Explanation {
 public:
  /// Throws InputError if the model has no attention.
  Explanation(const LoadedModel& model, Index top);

  /// The model's vocabularies. The reader adds the input's unknown ids to them, so that those can be shown too.
  Vocabularies& vocabularies() { return vocabularies_; }
  /// `rows` as the model must get them, with row 0 for those ids.
  Dataset as_known(Dataset rows) const;

  /// Both start with a comma.
  std::string header() const;
  void append_cells(const Dataset& rows, const Scorer::Attention& attention, Index row, std::string& text) const;

 private:
  const LoadedModel& model_;
  Schema schema_;
  Index top_;
  Vocabularies vocabularies_;
};

}  // namespace din
