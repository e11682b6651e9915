#include "metrics/sample.h"

#include "core/random.h"

namespace din {

void MetricSample::add(Row row) {
  if (!has_groups_) row.group = stable_hash("", seen_);
  ++seen_;
  if (row.group <= highest_) rows_.push_back(row);
  while (kept() > most_rows_) {
    highest_ /= 2;
    std::erase_if(rows_, [&](const Row& other) { return other.group > highest_; });
  }
}

Metrics MetricSample::metrics() const {
  std::vector<float> logits;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
  for (const Row& row : rows_) {
    logits.push_back(row.logit);
    labels.push_back(row.label);
    if (has_groups_) groups.push_back(row.group);
  }
  return compute_metrics(logits, labels, groups);
}

}  // namespace din
