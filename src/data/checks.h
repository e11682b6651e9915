// Signs that valid rows would train a useless model, and a baseline that any model should beat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/splits.h"

namespace din {

/// A warning for each target that has leaked into its history, column that gives the label away, and padded list.
/// It looks at up to about 100,000 training rows.
std::vector<std::string> find_suspicions(const Schema& schema, const Splits& splits);

/// The AUC that held-out rows get from nothing but their item's clicks in training, by Split.
std::array<std::optional<double>, 3> popularity_auc(const Schema& schema, const Splits& splits);

}  // namespace din
