// Negatives that are drawn by popularity divide popularity out of a model's scores. Ranking has to put it back.
#pragma once

#include <span>
#include <string>

#include "batch/rows.h"
#include "score/model_view.h"

namespace din {

/// Adds the model's correction, if it has one, to the predictions for those rows. Only ranking does so: held-out rows
/// with drawn negatives are scored best without it.
void correct_for_sampling(const ModelView& model, const BatchRows& rows, std::span<float> predictions);

/// Returns a warning for whoever ranks a catalogue with a model that lacks the correction, or else nothing.
std::string doubt_about_sampling(const Config& config);

}  // namespace din
