// What a run learns from its training rows before the first step.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace din {

/// The values of the tensors that encode_number() declares for the schema's numbers, by name. Missing values do not
/// count. Means and deviations are exact, and edges are the quantiles of up to two million evenly spread values.
std::map<std::string, std::vector<float>> number_statistics(const Schema& schema, const Dataset& rows);

/// 1 if the rows have no weights.
double mean_weight(const Dataset& rows);

}  // namespace din
