#include "score/popular_items.h"

#include <algorithm>
#include <numeric>

namespace din {

PopularItems::PopularItems(const LogIndex& index, const RecommendableItems& items, std::span<const Index> fixed_clicks)
    : index_(index), items_(items), follows_time_(fixed_clicks.empty()), order_(items.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  const auto take = [&](const auto& clicks) {
    for (const std::uint32_t item : items.codes()) clicks_.push_back(static_cast<std::int32_t>(clicks[item]));
    total_ = std::accumulate(clicks.begin(), clicks.end(), Index{0});
  };
  if (follows_time_) {
    take(index.clicks());
  } else {
    take(fixed_clicks);
  }
}

void PopularItems::move_to(Time time) {
  const Time before = std::exchange(time_, time);
  if (!follows_time_) return;
  const IndexedLog& log = index_.log(kMainLog);
  const int step = time > before ? 1 : -1;
  log.for_events_between(before, time, [&](Index event) {
    if (!index_.is_click(log.line(event))) return;
    total_ += step;
    sorted_ = 0;
    if (const Index place = items_.place_of(log.line(event)[EventTable::kItemWord]); place >= 0) clicks_[place] += step;
  });
}

std::vector<std::uint32_t> PopularItems::best(Time time, Index top, std::span<const std::uint32_t> seen,
                                              std::span<const std::uint8_t> allowed) {
  move_to(time);
  std::vector<std::uint32_t> best;
  for (Index at = 0; at < items_.size() && std::ssize(best) < top; ++at) {
    if (at == sorted_) {
      sorted_ = std::min(4 * std::max(at, std::min(top, items_.size())), items_.size());
      std::partial_sort(order_.begin() + at, order_.begin() + sorted_, order_.end(),
                        [&](Index a, Index b) { return clicks_[a] != clicks_[b] ? clicks_[a] > clicks_[b] : a < b; });
    }
    if (!allowed.empty() && allowed[order_[at]] == 0) continue;
    const std::uint32_t item = items_.codes()[order_[at]];
    if (items_.exists_at(order_[at], time) && !std::ranges::binary_search(seen, item)) best.push_back(item);
  }
  return best;
}

float PopularItems::share_of(std::uint32_t item) const {
  return static_cast<float>(clicks_[items_.place_of(item)] / static_cast<double>(std::max<Index>(total_, 1)));
}

std::int32_t PopularItems::rank_of(std::uint32_t item, std::span<const std::uint32_t> seen) const {
  const Index own = items_.place_of(item);
  if (own < 0 || !items_.exists_at(own, time_) || std::ranges::binary_search(seen, item)) return 0;
  const auto is_ahead = [&](Index place) { return clicks_[place] >= clicks_[own] && items_.exists_at(place, time_); };
  std::int32_t rank = 0;
  for (Index place = 0; place < items_.size(); ++place) rank += is_ahead(place) ? 1 : 0;
  for (const std::uint32_t other : seen)
    rank -= items_.place_of(other) >= 0 && is_ahead(items_.place_of(other)) ? 1 : 0;
  return rank;
}

}  // namespace din
