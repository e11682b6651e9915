#pragma once

#include "io/files.h"

namespace din {

inline constexpr const char* kConfigFile = "config.json";  // These three are in a model/ folder.
inline constexpr const char* kWeightsFile = "weights.safetensors";
inline constexpr const char* kForestFolder = "forests";
inline constexpr const char* kStateFile = "optimizer.safetensors";  // in the state/ beside it

/// Throws InputError if writing `output` would replace a part of one of those inputs, or a file of any model or state.
void require_replaceable(const Path& output, const std::vector<std::string>& inputs = {});

}  // namespace din
