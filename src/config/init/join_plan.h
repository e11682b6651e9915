// How din_init finds out which lines are one impression, and when their outcomes come.
#pragma once

#include "config/init/roles.h"
#include "data/events/store.h"

namespace din {

/// Sets the recipe's time to kNoColumn for a log that has none. Throws InputError if another column may be it.
void look_for_times(const InitOptions& options, Recipe& recipe);

/// Returns the join that the flags and the log's header call for.
JoinSpec join_by_names(const InitOptions& options, const ColumnRoles& roles);

/// Returns the join that the lines call for, given a store that was read with `roles.join`. That differs if their event
/// ids name no impressions, or if outcomes still stand on lines of their own.
JoinSpec join_by_lines(const InitOptions& options, const ColumnRoles& roles, const EventStore& store);

/// Returns a line for each thing that the join does.
std::string describe_join(const JoinSpec& join);

/// Returns a duration as a config writes it, rounded up to two digits or so.
std::string window_text(Time window);

}  // namespace din
