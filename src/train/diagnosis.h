#pragma once

#include <optional>
#include <vector>

#include "data/splits.h"

namespace din {

/// Where a model does well and badly, on the rows of one split.
struct Diagnosis {
  using Point = std::array<double, 2>;

  /// The rows with a count from `least` to `most`: 0, 1, 2 to 3, 4 to 7 and so on.
  struct Slice {
    Index least;
    Index most;
    Index rows;
    std::optional<double> auc;
  };
  using Slices = std::vector<Slice>;

  Split split;
  std::vector<Point> roc;          // the shares of unclicked and of clicked rows above a score; empty for one class
  std::vector<Point> calibration;  // mean score and click rate, of each twentieth of the rows by score
  std::vector<Slices> by_length;   // for each history
  Slices by_frequency;             // the training rows that have the item as their target; empty without items
};

Diagnosis diagnose(const Schema& schema, const Splits& splits, Split split, std::span<const float> logits);

}  // namespace din
