#include "score/sampling_correction.h"

#include "core/log.h"

namespace din {

void correct_for_sampling(const ModelView& model, const BatchRows& rows, std::span<float> predictions) {
  if (!model.weights.network().correction()) return;
  const auto [column, table] = *model.weights.network().correction();
  for (Index row = 0; row < std::ssize(rows.rows); ++row)
    predictions[row] += model.corrections[rows.maps[table][rows.row_features[row * rows.row_feature_count() + column]]];
}

std::string doubt_about_sampling(const Config& config) {
  const bool draws_negatives = config.has_drawn_negatives || config.data.read.format == "dien";
  if (!draws_negatives || config.model.shortlist || config.model.sampling_correction > 0) return "";
  return fmt::format(
      "{}: this model has no sampling correction. If its negatives were drawn by popularity, it ranks rare items too "
      "high.\n  Train it with "
      "model.sampling_correction=0.5, or take the shortlist that din_init writes for a log of clicks.",
      config.file);
}

}  // namespace din
