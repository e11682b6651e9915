// Checks for columns that would be read as something other than they are.
#pragma once

#include "config/recipe/column_profile.h"

namespace din {

struct ColumnReading {
  enum Kind { kId, kList, kNumber, kVector };

  Kind kind = kId;
  Index width = 0;         // of a vector
  std::string assumption;  // what was assumed of the column, and the flag that says otherwise
};

/// Returns whether a column's name and its first rows show it to hold numbers or vectors.
ColumnReading judge_column(const std::string& name, const ColumnProfile& found);

/// Returns whether most cells are times that lie within some decades of today.
bool holds_dates(const ColumnProfile& found, const std::string& time_format);
/// Returns whether a column's name or its cells suggest times of any kind.
bool may_hold_times(const std::string& name, const ColumnProfile& found);

/// Throws InputError if a column would be numbers but for some of its cells. Those may be faults, or show it to be ids.
void require_numbers_or_ids(const std::string& name, const ColumnProfile& found, InputTable table);

/// Throws InputError, with the flag for each reading, if an input could hold lists or padding and no flag says which.
void advise_on_input(const std::string& path, const std::string& column, const FileProfile& file, const Recipe& recipe);

/// Throws InputError if a column of a log without labels may say which lines are clicks. It `has_role` if a flag has
/// given it another use.
void advise_on_hidden_label(const std::string& path, const std::string& column, const ColumnProfile& found,
                            bool has_role);

}  // namespace din
