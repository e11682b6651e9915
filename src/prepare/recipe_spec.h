#pragma once

#include "data/schema.h"
#include "events/spec.h"
#include "prepare/columns.h"
#include "prepare/files.h"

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
