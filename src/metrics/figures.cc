#include "metrics/figures.h"

#include <fmt/format.h>

namespace din {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kFigures{std::pair("auc", &Metrics::auc),
                              std::pair("gauc", &Metrics::gauc),
                              std::pair("logloss", &Metrics::logloss),
                              std::pair("accuracy", &Metrics::accuracy),
                              std::pair("calibration", &Metrics::calibration),
                              std::pair("ece", &Metrics::ece)};

}  // namespace

Json json_of(const std::optional<double>& figure) { return figure ? Json(*figure) : Json(); }

Json json_of(const std::optional<Metrics>& metrics) {
  Json json;
  if (!metrics) return json;
  for (const auto& [name, figure] : kFigures) json[name] = json_of(*metrics.*figure);
  return json;
}

std::optional<Metrics> metrics_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  Metrics metrics;
  for (const auto& [name, figure] : kFigures) {
    if (json.at(name).is_number()) metrics.*figure = json[name].get<double>();
  }
  return metrics;
}

std::string describe(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, figure] : kFigures) {
    if (metrics.*figure) text += fmt::format("{}{} {:.4f}", text.empty() ? "" : ", ", name, *(metrics.*figure));
  }
  return text;
}

}  // namespace din
