#include "data/rows/catalogue.h"

#include <cmath>
#include <numeric>

#include "core/errors.h"

namespace din {
namespace {

/// Returns the weight from which an item is always drawn, if the chances are to add up to `size`.
double weight_of_certainty(std::vector<double> weights, Index size) {
  std::sort(weights.rbegin(), weights.rend());
  if (size == std::ssize(weights)) return weights.back();
  double rest = std::accumulate(weights.begin(), weights.end(), 0.0);
  Index certain = 0;
  while (weights[certain] * static_cast<double>(size - certain) > rest) rest -= weights[certain++];
  return rest / static_cast<double>(size - certain);
}

}  // namespace

void PlaceLists::end_list() {
  if (!std::is_sorted(places.begin() + offsets.back(), places.end()))
    std::sort(places.begin() + offsets.back(), places.end());
  places.erase(std::unique(places.begin() + offsets.back(), places.end()), places.end());
  offsets.push_back(static_cast<std::int32_t>(places.size()));
}

ClickWeights::ClickWeights(const Dataset& training_rows, Index first_history) : first_history_(first_history) {
  double total = 0;
  training_rows.for_rows([&](Index row) { total += of(training_rows, row); });
  if (total == 0)
    throw InputError(
        "no training click has an earlier event in the shortlist's histories, so it has nothing to learn.\n  Give a "
        "longer log, or leave the shortlist out.");
  scale_ = static_cast<double>(training_rows.rows()) / total;
}

float ClickWeights::of(const Dataset& rows, Index row) const {
  const auto has_events = [&](const Dataset::List& list) { return list.length(row) > 0; };
  if (!rows.is_click(row) || std::none_of(rows.lists.begin() + first_history_, rows.lists.end(), has_events)) return 0;
  return static_cast<float>(rows.weights.empty() ? scale_ : scale_ * rows.weights[row]);
}

ItemSampler::ItemSampler(const Catalogue& catalogue, Index most_items, std::uint64_t seed)
    : catalogue_(&catalogue), random_(seed, "item sample") {
  for (std::uint32_t place = 0; place < catalogue.clicks.size(); ++place) {
    if (catalogue.clicks[place] > 0) places_.push_back(place);
  }
  if (places_.size() < 2)
    throw InputError(
        "fewer than two of the catalogue's items are clicked in training, so a shortlist has nothing to learn.\n  "
        "Check that the log and the catalogue write their ids alike.");
  std::sort(places_.begin(), places_.end(),
            [&](Index a, Index b) { return catalogue.code_of(a) < catalogue.code_of(b); });
  size_ = std::min(most_items, std::ssize(places_));

  std::vector<double> weights;
  for (const Index place : places_) weights.push_back(std::sqrt(static_cast<double>(catalogue.clicks[place])));
  const double certain = weight_of_certainty(weights, size_);
  bounds_.push_back(0);
  for (const double weight : weights) bounds_.push_back(bounds_.back() + std::min(weight / certain, 1.0));
}

// Systematic sampling: the items are those whose ranges hold the points u, u + 1, u + 2 and so on.
void ItemSampler::draw(Index stream, ItemSample& sample) const {
  const double start = random_.stream(stream).uniform();
  sample = {};
  auto end = bounds_.begin();
  for (Index slot = 0; slot < size_; ++slot) {
    // The limits keep the items distinct, however the bounds were rounded.
    end = std::upper_bound(end + 1, bounds_.end() - (size_ - slot), start + static_cast<double>(slot));
    sample.places.push_back(places_[end - bounds_.begin() - 1]);
    sample.codes.push_back(catalogue_->code_of(sample.places.back()));
    sample.chances.push_back(static_cast<float>(end[0] - end[-1]));
  }
}

}  // namespace din
