#pragma once

#include <optional>

#include "data/formats/record.h"

namespace din {

/// A list as Python, NumPy and Spark print one into a text cell: `[1, 2]`, `['a' 'b']`, `[array([1]), None]`, `[a, b]`.
/// `text` starts with a bracket. Nothing if it does not end with that bracket's partner, as in `[new] shoes|boots`.
/// Throws InputError for a list that is cut off or shortened. The record keeps the result.
std::optional<Cell> parse_brackets(Record& record, std::size_t column, std::string_view text);

}  // namespace din
