#pragma once

#include "data/rows/splits.h"
#include "io/section.h"

namespace din {

/// Returns the population stability index of the inputs that differ most between an update's new rows and its older
/// ones, by name, the largest first. The numbers of a counter or of a vector count as one input, by their largest.
Json drift_of_inputs(const Schema& schema, const Splits& splits);

}  // namespace din
