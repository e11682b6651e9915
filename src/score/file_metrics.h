#pragma once

#include <nlohmann/json.hpp>

#include "metrics/sample.h"
#include "score/model_input.h"

namespace din {

/// The figures of the labelled rows of a file that is scored as a stream. Each task has a MetricSample.
class FileMetrics {
 public:
  /// `plan` is that of the rows, which must outlive this.
  explicit FileMetrics(const RowPlan& plan);

  /// Returns the labelled rows of a chunk as bytes, which any rank can send to the one that adds them.
  static std::string labelled_rows(const Dataset& rows, std::span<const float> predictions);
  void add(std::string_view bytes);

  Metrics figures(const std::vector<double>& deviations) const;
  /// Logs the figures if there are any, and returns them as --metrics writes them.
  nlohmann::ordered_json report(const std::vector<double>& deviations) const;

 private:
  const RowPlan& plan_;
  std::vector<MetricSample> samples_;
};

/// Throws InputError if the input has the column of no task's label. The message says that `asker` needs them.
void require_labels(const ModelInput& input, std::string_view asker);

}  // namespace din
