// How a cell becomes the float64 that a forest reads.
#pragma once

#include "data/forests/forest.h"
#include "data/formats/record.h"

namespace din {

/// Returns the cell's number, or 1 for true and 0 for false. Throws InputError.
double flag_or_number(const Record& record, std::size_t column, Cell cell);

/// Returns the number of the category that a cell with this text, and so with this id, names. It is NaN for none.
double category_number(const Forest::Column& column, std::string_view text, std::string_view id);

}  // namespace din
