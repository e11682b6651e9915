#pragma once

#include <map>

#include "data/rows/splits.h"

namespace din {

/// A task whose outcome takes days learns from rows that are days old, and its inputs have drifted since: counters
/// grow and sharpen. This returns, by task, what must be added to its logit so that the mean score of the newest rows
/// is the rate that the newest outcomes show. `predictions` are those of `held_out`, [rows, tasks].
std::map<Index, double> logit_shifts_of_late_tasks(const Splits& splits, const Dataset& held_out,
                                                   std::span<const float> predictions);

}  // namespace din
