#pragma once

#include "prepare/files.h"
#include "prepare/recipe.h"

namespace din {

/// Looks at the first rows of the files, and decides which columns of the catalogue and the users' table are kept and
/// which hold lists. Throws InputError for a column that has two readings. Returns a line for each column that is left
/// out. The log's `other_roles` are columns that the caller has a use for.
std::string survey_files(const LogFiles& files, Recipe& recipe, const Names& other_roles = {});

}  // namespace din
