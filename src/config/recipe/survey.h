#pragma once

#include "config/recipe/advice.h"

namespace din {

struct SurveyOptions {
  Names other_roles;               // the log's columns that the caller has another use for
  bool takes_all_numbers = false;  // If so, it also keeps vectors, and numbers of which nearly all differ.
  std::string items_time;          // These two are no attributes.
  std::string users_time;
};

struct SurveyFindings {
  /// Returns how an input is to be read, by the flags and by its cells.
  ColumnReading reading_of(const std::string& column, const Recipe& recipe) const;

  std::map<std::string, ColumnReading> judged;  // by the header's name
  std::string left_out;                         // a line for each such column
};

/// Looks at the first rows of the files, and notes in the recipe which columns of the catalogue and the users' table
/// are kept, and which inputs hold numbers or lists. Throws InputError for a column that has two readings.
SurveyFindings survey_files(const LogFiles& files, Recipe& recipe, const SurveyOptions& options = {});

/// Returns the names in a file's header, but for those keys.
Names columns_besides(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys);

}  // namespace din
