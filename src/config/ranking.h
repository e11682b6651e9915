// The keys for ranking a catalogue.
#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// By default it is the NDCG of the first of `tops`.
Monitor read_ranking_monitor(const Section& train, const std::vector<Index>& tops);

/// Throws InputError unless the rest of the config suits its shortlist or its sampling correction. Has the log make a
/// shortlist's rows.
void finish_ranking(const Section& model, Config& config);

inline constexpr double kUsualSamplingCorrection = 0.5;

/// Reads model.sampling_correction. Without that key, a model whose negatives din draws gets the usual one, if it can
/// have any. A config that `is_stored` with weights gets none, since those weights have none.
void read_sampling_correction(const Section& model, bool is_stored, Config& config);

}  // namespace din
