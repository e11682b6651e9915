#pragma once

#include "config/init/options.h"
#include "io/section.h"

namespace din {

/// May change a config before it is written, and returns what it has done, for people.
using ImproveConfig = std::function<std::string(Json& config)>;

/// Reads the whole log, and writes a config that trains on it. Returns a summary for people. Throws InputError.
std::string write_first_config(const InitOptions& options, const ImproveConfig& improve = {});

}  // namespace din
