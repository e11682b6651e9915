// Signs that valid rows would train a useless model, and a baseline that any model should beat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/splits.h"

namespace din {

/// Returns whether a word of that column stands for anything but a missing value.
bool holds_a_value(const Dataset& rows, const InputColumn& column, std::uint32_t word);

/// Returns a warning for each target that has leaked into its history, column that gives the label away or is always
/// empty, padded list, and split whose targets are all new. Throws InputError for histories that were plainly not split
/// into their ids. It looks at up to about 100,000 training rows. They come from `file`, and `are_prepared` if
/// din_prepare wrote that.
std::vector<std::string> find_suspicions(const Schema& schema, const Splits& splits, const std::string& file,
                                         bool are_prepared);

/// The AUC that held-out rows get from nothing but their item's clicks in training, by Split.
std::array<std::optional<double>, 3> popularity_auc(const Schema& schema, const Splits& splits);

}  // namespace din
