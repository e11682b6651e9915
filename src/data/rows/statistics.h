// What a run learns from its training rows before the first step.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/thread_pool.h"
#include "data/rows/dataset.h"

namespace din {

/// Returns the statistics of the schema's numbers and of its tasks' numbers, by their tensors' names. Missing values do
/// not count. Means and deviations are exact, and edges are the quantiles of up to two million evenly spread values.
std::map<std::string, std::vector<float>> number_statistics(const Schema& schema, const Dataset& rows,
                                                            ThreadPool& pool);

}  // namespace din
