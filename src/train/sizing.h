// The memory that a job needs, and where its tables go.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "train/job.h"

namespace din {

/// For the tables whose size the config gives. Both throw InputError, with the bytes needed and the ways out.
void require_room_for_fixed_tables(const Config& config, const Device& device);
/// Returns for each table whether it lies in the host's memory, and whether a copy for saving fits there too.
std::pair<std::vector<bool>, CopyForSaving> plan_memory(const Job& job);
/// Returns the training rows if they fit a GPU beside all else, with a twentieth to spare; or else, if their events do,
/// the rows without their row features. The tables must have been placed, so rows never push one off the device.
std::optional<Dataset> rows_that_fit(const Job& job);

/// The data, the tables, the tensors' shapes and the memory needed, for people.
std::string describe_job(const Job& job);

}  // namespace din
