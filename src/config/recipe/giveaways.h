#pragma once

#include "data/events/row_choice.h"

namespace din {

/// Throws InputError if one of the inputs gives a label of the training rows away, as din_train would. Returns a
/// warning for each of which the rows are too few to be sure.
Names require_no_giveaway(const Schema& schema, const Names& known_before, const EventStore& store,
                          const ChosenRows& rows);

}  // namespace din
