#pragma once

#include "config/init/first_config.h"
#include "data/events/row_choice.h"

namespace din {

/// Sets the facts that choose a shortlist's encoder, from the newest training clicks.
void measure_histories(const EventStore& store, const Schema& schema, const ChosenRows& rows, LogFacts& facts);

}  // namespace din
