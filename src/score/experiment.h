#pragma once

#include "score/compare.h"

namespace din {

/// The column of a log that names each event's arm.
inline constexpr const char* kArmColumn = "arm";

/// Compares the outcomes of an experiment's arms in a log: each with the first by name, with intervals by user. With a
/// model in `options`, the log is read and joined as that model's is, and its tasks are the outcomes. Throws
/// InputError.
Verdict compare_arms(const CompareOptions& options, ThreadPool& pool);

}  // namespace din
