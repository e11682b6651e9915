#pragma once

#include "config/init/options.h"

namespace din {

/// Reads the whole log, and writes a config that trains on it. Returns a summary for people. Throws InputError.
std::string write_first_config(const InitOptions& options);

}  // namespace din
