#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.h"
#include "metrics/metrics.h"

namespace din {

/// The labelled rows of a stream, in bounded memory. Whenever they outgrow it, half of the groups are let go, or
/// without groups half of the rows.
class MetricSample {
 public:
  struct Row {
    float logit;
    float label;
    std::uint64_t group;  // a hash
  };

  explicit MetricSample(bool has_groups, Index most_rows = Index{1} << 21)
      : has_groups_(has_groups), most_rows_(most_rows) {}

  void add(Row row);
  Index seen() const { return seen_; }
  Index kept() const { return std::ssize(rows_); }
  Metrics metrics() const;

 private:
  bool has_groups_;
  Index most_rows_;
  Index seen_ = 0;
  std::uint64_t highest_ = ~std::uint64_t{0};  // of the groups that are kept
  std::vector<Row> rows_;
};

}  // namespace din
