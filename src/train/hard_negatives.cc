#include "train/hard_negatives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace din {

HardNegatives::HardNegatives(const Job& job, const Weights& weights)
    : spec_(*job.config.model.shortlist),
      sampler_(*job.draws.items),
      negatives_(job.config.log->negatives),
      skips_history_(!job.config.log->has_repeat_clicks),
      shortlister_(weights, weights.backends(), *job.device.pool),
      vectors_(weights.backend(), shortlister_.width()) {}

PlaceLists HardNegatives::slots_to_skip(const Dataset& data, RowIndices clicks) const {
  const Catalogue& catalogue = sampler_.catalogue();
  const Dataset::List& history = data.lists[catalogue.history];
  PlaceLists slots;
  const auto skip = [&](std::uint32_t code) {
    if (const Index slot = sample_.slot_of(code); slot >= 0) slots.places.push_back(static_cast<std::int32_t>(slot));
  };
  for (const Index row : clicks) {
    skip(data.row_features_of(row)[catalogue.item_column]);
    for (Index event = 0; skips_history_ && event < history.length(row); ++event)
      skip(history.words(row)[event * history.fields + catalogue.item_field]);
    slots.end_list();
  }
  return slots;
}

void HardNegatives::draw_for_click(std::span<const FoundItem> best, float own, Random random,
                                   std::uint32_t* row_features) const {
  std::vector<double> bounds;
  double stood_for = 0;
  for (const FoundItem& item : best) {
    const double weight = 1.0 / sample_.chances[item.place];
    bounds.push_back((bounds.empty() ? 0 : bounds.back()) +
                     weight * std::exp((item.score - best[0].score) / spec_.temperature));
    if (stood_for += weight; stood_for < static_cast<double>(spec_.candidates)) continue;
    if (own < item.score) return;
    break;
  }
  const Catalogue& catalogue = sampler_.catalogue();
  for (Index negative = 0; negative < negatives_ && !bounds.empty(); ++negative) {
    const Index drawn =
        std::lower_bound(bounds.begin(), bounds.end() - 1, random.uniform() * bounds.back()) - bounds.begin();
    catalogue.put_item(sample_.places[best[drawn].place], row_features + negative * catalogue.items.row_feature_count);
  }
}

std::span<const std::uint32_t> HardNegatives::draw(const BatchRows& batch) {
  const Dataset& data = batch.data;
  std::vector<std::uint32_t> clicks;
  row_features_.clear();
  for (const std::uint32_t row : batch.rows) {
    if (data.is_click(row)) clicks.push_back(row);
    row_features_.insert(row_features_.end(), data.row_features_of(row), data.row_features_of(row + 1));
  }
  sampler_.draw(batch.step_stream(), sample_);
  vectors_.put(0, shortlister_.item_vectors({sampler_.catalogue().items, batch.maps, sample_.places}));
  const std::vector<float> users = shortlister_.user_vectors({data, batch.maps, clicks});
  const std::vector<float> targets = shortlister_.item_vectors({data, batch.maps, clicks});
  const Shortlister::Lists lists = shortlister_.search(users, vectors_, slots_to_skip(data, clicks), spec_.candidates);

  const Random random(batch.draws->seed, "hard negatives");
  const Index width = shortlister_.width();
  for (Index click = 0; click < std::ssize(clicks); ++click) {
    const float* user = &users[click * width];
    draw_for_click(lists.best[click], std::inner_product(user, user + width, &targets[click * width], 0.0F),
                   random.stream(batch.epoch << 32 | clicks[click]),
                   &row_features_[(click * (1 + negatives_) + 1) * data.row_feature_count]);
  }
  return row_features_;
}

}  // namespace din
