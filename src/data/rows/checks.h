// Signs that valid rows would train a useless model, and a baseline that any model should beat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/rows/splits.h"

namespace din {

/// Returns whether a word of that column stands for anything but a missing value.
bool holds_a_value(const Dataset& rows, const InputColumn& column, std::uint32_t word);

/// Returns a warning for each column that is empty in every training row, and each split whose targets are all new.
std::vector<std::string> find_suspicions(const Schema& schema, const Splits& splits);

/// The AUC that held-out rows get from nothing but their item's clicks in training, by Split.
std::array<std::optional<double>, 3> popularity_auc(const Schema& schema, const Splits& splits);

}  // namespace din
