// Metrics as text.
#pragma once

#include <nlohmann/json.hpp>

#include "metrics/metrics.h"

namespace din {

/// What is absent is null.
nlohmann::ordered_json json_of(const std::optional<double>& figure);
nlohmann::ordered_json json_of(const std::optional<Metrics>& metrics);
std::optional<Metrics> metrics_from(const nlohmann::ordered_json& json);

/// One line, for people.
std::string describe(const Metrics& metrics);

}  // namespace din
