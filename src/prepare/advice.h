// Warnings for columns that would be read as something other than they are.
#pragma once

#include "prepare/column_profile.h"

namespace din {

/// Returns whether a column's name and its many values suggest counts, durations or prices.
bool looks_like_a_quantity(const std::string& column, const ColumnProfile& found);

/// For a column that is to be an input, as ids unless the recipe says otherwise.
void advise_on_input(const std::string& column, const FileProfile& file, const Recipe& recipe);

/// For any column of a log that has no labels: it may say which lines are clicks.
void advise_on_hidden_label(const std::string& path, const std::string& column, const ColumnProfile& found,
                            bool is_filtered);

/// Throws InputError if a kept column of numbers gives away the labels, which `clicked` holds by row.
void advise_on_giveaway(const std::string& path, const std::string& column, const ColumnProfile& found,
                        const std::vector<float>& clicked, const Recipe& recipe);

}  // namespace din
