#pragma once

#include <optional>
#include <vector>

#include "data/rows/splits.h"
#include "metrics/metrics.h"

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

  struct Curves {
    std::vector<Point> roc;          // the shares of unclicked and of clicked rows above a score; empty for one class
    std::vector<Point> calibration;  // mean score and mean label, of each twentieth of the rows by score
  };

  /// The figures of the rows that have each of a column's most frequent values.
  struct ByColumn {
    struct Entry {
      std::string value;
      Index rows;
      Metrics metrics;
    };

    std::string column;
    std::vector<Entry> entries;
  };

  Split split;
  std::vector<Curves> curves;     // for each task
  std::vector<Slices> by_length;  // For each history. This and the next are of the click's task, unless there is none.
  Slices by_frequency;            // the training rows that have the item as their target; empty without items
  std::vector<ByColumn> by_column;
};

/// `predictions` are [rows, tasks], and `deviations` as Weights::label_deviations() gives them.
Diagnosis diagnose(const Schema& schema, const Splits& splits, Split split, std::span<const float> predictions,
                   const std::vector<double>& deviations, const std::vector<KeptColumn>& columns);

}  // namespace din
