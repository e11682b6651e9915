// Checks for columns that would be read as something other than they are.
#pragma once

#include "prepare/column_profile.h"

namespace din {

/// Returns whether a column's name and its many values suggest counts, durations or prices.
bool looks_like_a_quantity(const std::string& column, const ColumnProfile& found);

/// Decides how to read a column that is to be an input. One of plain numbers joins the recipe's numbers. Throws
/// InputError, with the flag for each reading, if it could hold lists, padding or numbers and no flag says which.
void advise_on_input(const std::string& path, const std::string& column, const FileProfile& file, Recipe& recipe);

/// Throws InputError if a column of a log without labels may say which lines are clicks. It `has_role` if a flag has
/// given it another use.
void advise_on_hidden_label(const std::string& path, const std::string& column, const ColumnProfile& found,
                            bool has_role);

/// Throws InputError if a kept column of numbers gives away the labels, which `clicked` holds by row.
void advise_on_giveaway(const std::string& path, const std::string& column, const ColumnProfile& found,
                        const std::vector<float>& clicked, const Recipe& recipe);

}  // namespace din
