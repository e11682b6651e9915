#include "train/forecast.h"

#include <numeric>

namespace din {

Forecaster::Forecaster(const ModelView& model, const RowMaps& maps, const Dataset& new_rows, const HeldOutLog& held_out,
                       ThreadPool& pool)
    : maps_(maps), rows_(new_rows), held_out_(held_out) {
  const std::optional<ShortlistSpec>& shortlist = model.config.model.shortlist;
  if (!shortlist || shortlist->is_beside_tasks) scorer_.emplace(model.weights, pool);
  if (shortlist) validator_.emplace(model, held_out, pool);
}

void Forecaster::score_until(Index end) {
  if (scorer_ && end > scored_) {
    std::vector<std::uint32_t> rows(end - scored_);
    std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(scored_));
    std::ranges::copy(scorer_->predict({rows_, maps_, rows}), std::back_inserter(forecast_.predictions));
  }
  scored_ = end;
  const std::vector<std::uint32_t>& clicks = held_out_.clicks[kValid].rows;
  const Index first = std::ssize(forecast_.ranks);
  const Index last = std::ranges::lower_bound(clicks, end) - clicks.begin();
  if (last > first)
    std::ranges::copy(validator_->rank(kValid, first, last).of_model, std::back_inserter(forecast_.ranks));
}

}  // namespace din
