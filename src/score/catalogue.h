// Candidates are read as din_prepare read the catalogue that the model was trained with.
#pragma once

#include "score/saved_model.h"

namespace din {

/// Returns `syntax` with the list separators and the missing values of the model's recipe, if it has one.
FileSyntax as_in_catalogue(FileSyntax syntax, const SavedModel& model);

/// Opens a file of candidates. That may be the catalogue itself, or any table with the model's own columns. The
/// settings in `flags` go before the recipe's, and so does `encoding` unless it is the usual one.
OpenRecords catalogue_opener(const std::string& path, const TableFlags& flags, const std::string& encoding,
                             const SavedModel& model);

}  // namespace din
