#pragma once

#include <nlohmann/json.hpp>

#include "data/forests/forest.h"

namespace din {

// These throw InputError for what din does not support, and nlohmann's errors for what is damaged.
Forest read_xgboost(const nlohmann::json& learner);
Forest read_lightgbm(const nlohmann::json& model);

[[noreturn]] void refuse_unsupported(std::string_view what, std::string_view way_out);

void resize_columns(double count, Forest& forest);

/// Numbers the `names`, which are text or integers, in their order.
void set_categories(const nlohmann::json& names, Forest::Column& column);

}  // namespace din
