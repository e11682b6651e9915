#pragma once

#include "score/scorer.h"

namespace din {

/// The scores of some rows, as the interfaces hand them out.
struct Scores {
  /// Appends those of so many rows of `input`. Throws RunError if a prediction is not a number.
  void add(const Scoring& scoring, std::span<const float> predictions, Index rows, const std::string& input) {
    for (Index row = 0; row < rows; ++row) {
      const std::span<const float> own = scoring.of_row(predictions, row);
      blended.push_back(scoring.blended(own, std::ssize(blended), input));
      for (const float score : scoring.of_tasks(own)) of_tasks.push_back(score);
    }
  }

  std::vector<std::string> tasks;  // the named ones
  std::vector<float> blended;
  std::vector<float> of_tasks;  // [rows, tasks]
  Index ids = 0;
  Index unknown_ids = 0;
};

}  // namespace din
