#include "score/recommendable_items.h"

#include <algorithm>

namespace din {

RecommendableItems::RecommendableItems(const LogIndex& index, const ItemRules& rules)
    : index_(index), has_one_clock_(index.store().has_dates() || index.spec().split == Splitter::kTime) {
  for (const std::string& id : rules.blocked) blocked_.code_of(id);
  const EventStore& store = index.store();
  for (std::uint32_t item = 1; item <= store.catalogue_size(); ++item)
    add(item, store.item_attributes().first_time_of(item) < kEndOfTime);
  if (withdrawn_ == size())
    throw InputError("no item of the catalogue is left to recommend.\n  Check --block and --catalogue-where.");
}

Time RecommendableItems::first_time_of(std::uint32_t item) const {
  Time first = kEndOfTime;
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    const IndexedLog& log = index_.log(kind);
    if (!log.of_item(item).empty())
      first = std::min(first, has_one_clock_ ? log.time(log.of_item(item)[0]) : -kEndOfTime);
  }
  return first;
}

bool RecommendableItems::add(std::uint32_t item, bool is_listed) {
  if (!is_listed && !index_.spec().items.path.empty()) return false;
  const std::uint8_t is_offered = index_.store().sheet().is_withdrawn(item) ? 0 : 1;
  Time first_time = first_time_of(item);
  // An item is there at the very time of its first row.
  if (is_listed)
    first_time =
        std::min(first_time, std::max(index_.store().item_attributes().first_time_of(item), 1 - kEndOfTime) - 1);
  if (const Index place = place_of(item); place >= 0) {
    first_times_[place] = std::min(first_times_[place], first_time);
    withdrawn_ += std::exchange(is_offered_[place], is_offered) - is_offered;
    return false;
  }
  if (first_time == kEndOfTime || is_blocked(index_.store().items().id(item))) return false;
  places_.resize(index_.store().items().size() + 1, -1);
  places_[item] = static_cast<std::int32_t>(codes_.size());
  codes_.push_back(item);
  first_times_.push_back(first_time);
  is_offered_.push_back(is_offered);
  withdrawn_ += 1 - is_offered;
  latest_first_time_ = std::max(latest_first_time_, first_time);
  return true;
}

std::vector<std::uint32_t> RecommendableItems::offered_codes() const {
  std::vector<std::uint32_t> offered;
  std::ranges::copy_if(codes_, std::back_inserter(offered),
                       [&](std::uint32_t item) { return is_offered_[places_[item]] != 0; });
  return offered;
}

ItemMask RecommendableItems::allowed_by(const std::vector<ItemCondition>& conditions) const {
  if (withdrawn_ == 0 && conditions.empty()) return {};
  ItemMask mask = is_offered_;
  for (const ItemCondition& condition : conditions) apply_condition(index_.store().sheet(), condition, codes_, mask);
  return mask;
}

void RecommendableItems::append_future_places(Time time, std::vector<std::int32_t>& places) const {
  if (latest_first_time_ < time) return;
  for (std::int32_t place = 0; place < size(); ++place) {
    if (!exists_at(place, time)) places.push_back(place);
  }
}

}  // namespace din
