#include "prepare/unclicked.h"

#include <numeric>
#include <utility>

namespace din {
namespace {

std::optional<Lottery> lottery_if_any(const std::vector<Index>& counts) {
  return *std::max_element(counts.begin(), counts.end()) > 0 ? std::optional(Lottery(counts, 1)) : std::nullopt;
}

}  // namespace

UnclickedItems::UnclickedItems(const Vocabulary& items, const std::vector<Index>& clicks) : codes_(clicks.size()) {
  std::iota(codes_.begin(), codes_.end(), 0U);
  std::sort(codes_.begin() + 1, codes_.end(), [&](Index a, Index b) { return items.id(a) < items.id(b); });
  for (const std::uint32_t code : codes_) clicks_.push_back(code > 0 ? clicks[code] : 0);
  of_all_ = lottery_if_any(clicks_);
}

void UnclickedItems::start_user(const std::vector<std::uint32_t>& clicked) {
  clicked_ = &clicked;
  draws_exactly_ = false;
}

std::uint32_t UnclickedItems::draw(Random& random) {
  constexpr int kMostTries = 100;
  for (int tried = 0; of_all_ && !draws_exactly_ && tried < kMostTries; ++tried) {
    if (const Index place = of_all_->draw(random, 0); !was_clicked(place)) return codes_[place];
  }
  if (!std::exchange(draws_exactly_, true)) {
    std::vector<Index> left(codes_.size());
    for (Index place = 1; place < std::ssize(left); ++place) left[place] = was_clicked(place) ? 0 : clicks_[place];
    of_user_ = lottery_if_any(left);
    for (Index place = 1; place < std::ssize(left); ++place) left[place] = was_clicked(place) ? 0 : 1;
    if (!of_user_) of_user_ = lottery_if_any(left);
  }
  return of_user_ ? codes_[of_user_->draw(random, 0)] : 0;
}

}  // namespace din
