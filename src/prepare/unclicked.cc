#include "prepare/unclicked.h"

#include <numeric>

namespace din {

UnclickedItems::UnclickedItems(const Vocabulary& items, const std::vector<Index>& clicks) : codes_(clicks.size()) {
  std::iota(codes_.begin(), codes_.end(), 0U);
  std::sort(codes_.begin() + 1, codes_.end(), [&](Index a, Index b) { return items.id(a) < items.id(b); });
  for (const std::uint32_t code : codes_) clicks_.push_back(code > 0 ? clicks[code] : 0);
  places_.resize(codes_.size());
  for (std::uint32_t place = 0; place < codes_.size(); ++place) places_[codes_[place]] = place;
  by_clicks_.assign(places_.begin() + 1, places_.end());
  std::sort(by_clicks_.begin(), by_clicks_.end(), [&](Index a, Index b) { return clicks_[a] > clicks_[b]; });
  if (!by_clicks_.empty() && clicks_[by_clicks_[0]] > 0) of_all_.emplace(clicks_, 1);
}

void UnclickedItems::start_user(const std::vector<std::uint32_t>& clicked) {
  clicked_ = &clicked;
  tickets_.reset();
}

const Lottery& UnclickedItems::lottery_up_to(Index most_clicks) {
  constexpr std::size_t kMostKept = 16;
  if (lotteries_.contains(most_clicks)) return lotteries_[most_clicks];
  if (lotteries_.size() == kMostKept) lotteries_.erase(lotteries_.begin());
  std::vector<Index> counts(clicks_.size());
  for (std::size_t place = 1; place < counts.size(); ++place) {
    if (clicks_[place] <= most_clicks) counts[place] = most_clicks == 0 ? 1 : clicks_[place];
  }
  return lotteries_[most_clicks] = Lottery(counts, 1);
}

void UnclickedItems::prepare_exact_draws() {
  const auto likeliest =
      std::find_if(by_clicks_.begin(), by_clicks_.end(), [&](Index place) { return !was_clicked(place); });
  if (likeliest == by_clicks_.end()) return;
  const Tickets& all = tickets_.emplace(lottery_up_to(clicks_[*likeliest]).tickets());
  std::vector<std::uint32_t> places;
  for (const std::uint32_t code : *clicked_) places.push_back(places_[code]);
  std::sort(places.begin(), places.end());
  kept_before_.clear();
  cut_.assign(1, 0);
  for (const Index place : places) {
    kept_before_.push_back(all.bounds[place] - cut_.back());
    cut_.push_back(cut_.back() + all.bounds[place + 1] - all.bounds[place]);
  }
}

std::uint32_t UnclickedItems::draw(Random& random) {
  constexpr int kMostTries = 100;
  for (int tried = 0; of_all_ && !tickets_ && tried < kMostTries; ++tried) {
    if (const Index place = of_all_->draw(random, 0); !was_clicked(place)) return codes_[place];
  }
  if (!tickets_) prepare_exact_draws();
  if (!tickets_) return 0;
  const Index ticket = Lottery::pick_ticket(random, tickets_->total - cut_.back());
  const auto passed = std::upper_bound(kept_before_.begin(), kept_before_.end(), ticket) - kept_before_.begin();
  return codes_[tickets_->owner(ticket + cut_[passed])];
}

}  // namespace din
