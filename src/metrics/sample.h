#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "metrics/task_metrics.h"

namespace din {

/// One task's labelled rows of a stream, in bounded memory. Whenever they outgrow it, half of the groups are let go, or
/// without groups half of the rows. One giant group can leave next to nothing that way, so a smaller sample of single
/// rows is kept too, and then takes the other's place.
class MetricSample {
 public:
  struct Row {
    float prediction;
    float label;
    std::uint64_t group;  // a hash, like the next
    std::uint64_t request = 0;
  };

  explicit MetricSample(bool has_groups, Index most_rows = Index{1} << 21)
      : has_groups_(has_groups), most_rows_(most_rows) {}

  void add(Row row);
  Index seen() const { return seen_; }
  Index kept() const { return std::ssize(measured()); }
  /// Returns the rows that have been kept.
  TaskRows rows(bool with_requests = false) const;

 private:
  /// Holds the rows whose `group` does not pass a bound that falls as they outgrow their room.
  struct Sieve {
    void add(Row row, Index most_rows);

    std::uint64_t highest = ~std::uint64_t{0};
    std::vector<Row> rows;
  };

  const std::vector<Row>& measured() const;

  bool has_groups_;
  Index most_rows_;
  Index seen_ = 0;
  Sieve by_group_;
  Sieve by_row_;  // Here `group` holds the low half of the group's hash, under the row's own key.
};

}  // namespace din
