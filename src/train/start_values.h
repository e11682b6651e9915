#pragma once

#include "train/job.h"
#include "train/training_state.h"

namespace din {

/// The same values on every back end. A table's row comes from the earlier run if that had it, or else from its
/// pretrained vector, or else is drawn: from the seed, the table's name and the row alone.
void set_start_values(const Job& job, TrainingState& state);

}  // namespace din
