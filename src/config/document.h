// A config as JSON, before any key has a meaning.
#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// Reads the file or the shipped config, and applies each --set. Throws InputError.
Document read_document(const ConfigOptions& options);

}  // namespace din
