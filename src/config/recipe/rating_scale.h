#pragma once

#include "config/recipe/recipe.h"
#include "data/events/store.h"

namespace din {

/// These return SQLite expressions. The first is true for the lines which have a rating on the recipe's scale. The
/// second is 1 or 0 for those, and null for the others.
std::string is_rated_sql(const Recipe& recipe);
std::string is_liked_sql(const Recipe& recipe);

/// Throws InputError if the log has ratings of 0 or -1, which many sites write for an item that was not rated, and the
/// recipe does not say whether they are the lowest of its scale.
void require_one_scale(const EventStore& store, const Recipe& recipe);

}  // namespace din
