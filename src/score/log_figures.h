// The figures of a saved model on rows that are made from a log.
#pragma once

#include "data/rows/splits.h"
#include "metrics/metrics.h"
#include "score/log_input.h"
#include "score/saved_model.h"

namespace din {

/// Returns the figures of the labelled rows of `log.pairs`. A model of clicks alone takes each row for a click, and
/// ranks the catalogue for it. Throws InputError.
Metrics measure_pairs(const LoadedModel& model, const LogScoring& log, ThreadPool& pool);

/// Returns figures of a split's rows, where all of a user's are scored as of the time of the first. Only the GAUC is of
/// use, and says how well one user's items are ordered. At their own times, it also rewards or punishes what the
/// counters have learned of the user in between, which no request can use. Throws InputError.
Metrics measure_at_one_time(const LoadedModel& model, LogSpec spec, Split split, ThreadPool& pool);

}  // namespace din
