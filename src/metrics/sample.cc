#include "metrics/sample.h"

#include "core/random.h"

namespace din {
namespace {

constexpr std::uint64_t kLowHalf = 0xFFFFFFFF;

}  // namespace

void MetricSample::Sieve::add(Row row, Index most_rows) {
  if (row.group <= highest) rows.push_back(row);
  while (std::ssize(rows) > most_rows) {
    highest /= 2;
    std::erase_if(rows, [&](const Row& other) { return other.group > highest || highest == 0; });
  }
}

void MetricSample::add(Row row) {
  const std::uint64_t own = stable_hash("", seen_++);
  const std::uint64_t own_or_request = row.request != 0 ? row.request : own;
  by_group_.add({row.prediction, row.label, has_groups_ ? row.group : own_or_request, row.request}, most_rows_);
  if (has_groups_)
    by_row_.add({row.prediction, row.label, (own & ~kLowHalf) | (row.group & kLowHalf), row.request}, most_rows_ / 8);
}

const std::vector<MetricSample::Row>& MetricSample::measured() const {
  return by_group_.rows.size() >= by_row_.rows.size() ? by_group_.rows : by_row_.rows;
}

TaskRows MetricSample::rows(bool with_requests) const {
  TaskRows kept;
  const bool is_by_row = &measured() == &by_row_.rows;
  for (const Row& row : measured()) {
    kept.predictions.push_back(row.prediction);
    kept.labels.push_back(row.label);
    if (has_groups_) kept.groups.push_back(is_by_row ? row.group & kLowHalf : row.group);
    if (with_requests) kept.requests.push_back(row.request);
  }
  return kept;
}

}  // namespace din
