#pragma once

#include "config/section.h"

namespace din {

/// Reads `data`, `tables`, `features` and `histories`. The model's type must be known.
/// `base` is where a relative data.dir starts.
void read_inputs(const Section& root, const Path& base, const ConfigOptions& options, Config& config);

}  // namespace din
