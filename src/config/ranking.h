// The keys for ranking a catalogue.
#pragma once

#include "config/config.h"
#include "keys/section.h"

namespace din {

/// By default it is the NDCG of the first of `tops`.
Monitor read_ranking_monitor(const Section& train, const std::vector<Index>& tops);

/// Throws InputError unless the rest of the config suits its shortlist or its sampling correction. Has the log make a
/// shortlist's rows.
void finish_ranking(const Section& model, Config& config);

}  // namespace din
