#pragma once

#include <optional>

#include "score/scorer.h"
#include "train/ranking_validator.h"

namespace din {

/// What a model said of an update's new rows, each before it was learned.
struct Forecast {
  std::vector<float> predictions;  // [rows, tasks]. It is empty for a shortlist of clicks alone.
  Ranks ranks;                     // of the clicks that HeldOutLog has chosen, for a shortlist
};

/// Scores an update's new rows, which are its validation rows, part after part. All ranks use it together.
class Forecaster {
 public:
  /// `maps` take the rows' codes to the model's tables. All of these must outlive it.
  Forecaster(const ModelView& model, const RowMaps& maps, const Dataset& new_rows, const HeldOutLog& held_out,
             ThreadPool& pool);

  /// Adds the rows up to `end`, with the weights as they are now.
  void score_until(Index end);
  const Forecast& forecast() const { return forecast_; }
  /// Returns where the clicks stand by popularity among the older rows, for a shortlist.
  Ranks ranks_by_popularity() { return validator_->rank_by_popularity(kValid).of_model; }

 private:
  const RowMaps& maps_;
  const Dataset& rows_;
  const HeldOutLog& held_out_;
  std::optional<Scorer> scorer_;
  std::optional<RankingValidator> validator_;
  Index scored_ = 0;
  Forecast forecast_;
};

}  // namespace din
