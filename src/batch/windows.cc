#include "batch/windows.h"

#include <algorithm>
#include <numeric>

namespace din {

Index WindowWalk::join(Index row) {
  const Index end = list_.end(row);
  const bool joins = list_.firsts[row] <= first_ && first_ < end && end <= end_;
  if (!joins) first_ = list_.firsts[row];
  end_ = end;
  return joins ? end - first_ : 0;
}

RowIndices whole_windows(const Dataset::List& list, RowIndices rows, Index begin, Index end) {
  WindowWalk walk(list);
  std::array<Index, 2> starts{};
  for (Index at = 0; at <= end; ++at) {
    if (at < std::ssize(rows) && walk.join(rows[at]) > 0) continue;
    if (at <= begin) starts[0] = at;
    starts[1] = at;
  }
  return rows.subspan(starts[0], starts[1] - starts[0]);
}

WindowOrder::WindowOrder(const Dataset::List& list, Index max_length)
    : list_(&list), max_length_(max_length), rows_(list.firsts.size()) {
  // The events lie by user and then by time.
  std::vector<std::uint64_t> keys;
  for (std::uint32_t row = 0; row < rows_.size(); ++row)
    keys.push_back(static_cast<std::uint64_t>(list.end(row)) << 32 | row);
  std::ranges::sort(keys, std::greater());
  std::ranges::transform(keys, rows_.begin(), [](std::uint64_t key) { return static_cast<std::uint32_t>(key); });
}

std::vector<std::uint32_t> WindowOrder::cut(Random random) const {
  std::vector<std::uint32_t> starts;
  for (std::uint32_t at = 0; at < rows_.size();) {
    starts.push_back(at);
    const Index length = list_->length(rows_[at]);
    const bool is_users_first = at == 0 || list_->end(rows_[at]) <= list_->firsts[rows_[at - 1]];
    const Index fewest_events = is_users_first && length == max_length_ ? 1 + random.below(length) : 1;
    WindowWalk walk(*list_);
    walk.join(rows_[at++]);
    while (at < rows_.size() && walk.join(rows_[at]) >= fewest_events) ++at;
  }
  starts.push_back(rows_.size());
  return starts;
}

}  // namespace din
