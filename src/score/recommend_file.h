#pragma once

#include "score/score_file.h"

namespace din {

/// Writes the top items of a log's users, or a shortlist's vectors. All ranks call it, and share the users out.
void recommend_to_file(const ScoreOptions& options, const LoadedModel& model, ThreadPool& pool, Team& team);

}  // namespace din
