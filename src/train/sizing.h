// The memory that a job needs, and where its tables go.
#pragma once

#include <string>
#include <vector>

#include "train/job.h"

namespace din {

/// For the tables whose size the config gives. Both throw InputError, with the bytes needed and the ways out.
void require_room_for_fixed_tables(const Config& config, const Device& device);
/// For each table, whether it lies in the host's memory.
std::vector<bool> place_tables(const Job& job);

/// The data, the tables, the tensors' shapes and the memory needed, for people.
std::string describe_job(const Job& job);

}  // namespace din
