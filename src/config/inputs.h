#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// Reads `data`. `base` is where a relative data.dir starts.
void read_data(const Section& root, const Section& data, const Path& base, const ConfigOptions& options,
               Config& config);

/// Reads `tables`, `features` and `histories`. The data, the optimizer and the model's type must be known.
void read_inputs(const Section& root, const Section& data, const ConfigOptions& options, Config& config);

/// Reads how a feature or a field turns its numbers into inputs.
NumberSpec read_number_spec(const Section& input);

}  // namespace din
