#pragma once

#include "update/folder.h"
#include "update/update.h"

namespace din {

/// Puts a copy of the run `options.start` into service, in a folder that has no model yet. Only rank 0 has the
/// `folder`, and all ranks call it together. Throws InputError unless that run was trained on a log with `config`.
void adopt_run(const UpdateOptions& options, const Config& config, std::optional<UpdateFolder>& folder, Device& device);

}  // namespace din
