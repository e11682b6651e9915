#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// The columns of a feature with the key "forest". `stored` is a saved model's forests/, or empty.
InputColumns read_forest_feature(const Section& feature, const std::string& scope, const DataSpec& data,
                                 const Path& stored, const Tasks& tasks);

/// Two for each of `names`.
InputColumns forest_columns(const std::shared_ptr<const ForestFeature>& feature, const std::vector<std::string>& names);

/// Checks `given` against the forest. If it is empty, the forest's own names stand for it. Throws InputError with a
/// message that goes on from the name of the list.
std::vector<std::string> forest_column_names(const Forest& forest, const std::vector<std::string>& given);

}  // namespace din
