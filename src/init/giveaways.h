#pragma once

#include "config/config.h"
#include "events/row_choice.h"

namespace din {

/// Throws InputError if one of the config's inputs gives a label of the training rows away, as din_train would.
void require_no_giveaway(const Config& config, const EventStore& store, const ChosenRows& rows);

}  // namespace din
