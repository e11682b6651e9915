// Metrics as text.
#pragma once

#include <nlohmann/json.hpp>

#include "metrics/metrics.h"

namespace din {

/// What is absent is null.
nlohmann::ordered_json json_of(const std::optional<double>& figure);
nlohmann::ordered_json json_of(const std::optional<Metrics>& metrics);
std::optional<Metrics> metrics_from(const nlohmann::ordered_json& json);

/// Returns the same as one flat object, in which a task's figure has a key such as "like/auc".
nlohmann::ordered_json flat_json_of(const Metrics& metrics);

/// Returns the figure that has that key in the JSON.
std::optional<double> figure_named(const Metrics& metrics, std::string_view name);

bool is_more_better(std::string_view figure);

/// Returns a line for people, and one more for each named task.
std::string describe(const Metrics& metrics, std::string_view remark = "");

}  // namespace din
