// What must be the same for ranks to train together, and for a run to go on from a checkpoint.
#pragma once

#include <string>

#include "train/job.h"

namespace din {

/// As JSON: the size and the checksum of each split's rows, each table's ids, and the model of a warm start.
/// Checkpoints hold it, so equal input must give equal text in every release.
std::string describe_input(const Job& job);

/// Both throw InputError with the first key that differs and both values. `elsewhere` names the other side. Paths and
/// the keys that change no result, but for rounding, may differ.
void require_same_training(const Config& config, const std::string& other, const std::string& elsewhere,
                           std::string_view way_out, std::vector<std::string> also_free = {});
void require_same_input(const std::string& input, const std::string& other, const std::string& elsewhere,
                        std::string_view way_out);

/// All ranks call these. Here only the paths may differ.
void require_ranks_agree(const Config& config, const std::string& input, Team& team);
/// Throws RunError unless every rank has the same bits in all that is not sharded.
void require_identical_replicas(const TrainingState& state);

}  // namespace din
