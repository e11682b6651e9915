#pragma once

#include "config/recipe/columns.h"
#include "data/events/spec.h"
#include "data/rows/schema.h"

namespace din {

/// A recipe of din_prepare, in the terms in which a config describes a log. The schema has each column of the prepared
/// rows under its name there, but for the time.
struct RecipeSpec {
  RecipeSpec(const LogFiles& files, const Recipe& recipe, const Columns& columns);

  LogSpec log;
  Schema schema;
  LogFile requests;                       // of --score
  std::vector<StoredColumn> item_fields;  // the log's columns that describe the item
};

}  // namespace din
