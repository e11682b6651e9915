#pragma once

#include "config/init/options.h"

namespace din {

/// Does all that din_init does. With --tune it first searches some settings on the validation rows, one at a time, and
/// writes the best that it has found when the time is up.
std::string run_init(const InitOptions& options);

}  // namespace din
