#pragma once

#include "network/weights.h"
#include "train/job.h"

namespace din {

/// The same values on every back end. A table's row comes from the earlier run if that had it, or else from its
/// pretrained vector, or else is drawn: from the seed, the table's name and the row alone.
void set_start_values(const Job& job, Weights& weights);

}  // namespace din
