#pragma once

#include "config/config.h"
#include "config/recipe/columns.h"

namespace din {

/// The config.json that trains on prepared rows, of which there are so many in each Split. With the `model` whose
/// recipe made them, it is that model's config. A `window` of days is for a chain of warm starts.
std::string config_for_prepared(const Recipe& recipe, const Columns& columns, const std::array<Index, 3>& rows,
                                bool window, const Config* model);

}  // namespace din
