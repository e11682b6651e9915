#include "train/report.h"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

namespace din {
namespace {

using Json = nlohmann::ordered_json;

std::array<std::pair<const char*, std::optional<double>>, 6> named(const Metrics& metrics) {
  return {{{"auc", metrics.auc},
           {"gauc", metrics.gauc},
           {"logloss", metrics.logloss},
           {"accuracy", metrics.accuracy},
           {"calibration", metrics.calibration},
           {"ece", metrics.ece}}};
}

Json json_of(const std::optional<double>& figure) { return figure ? Json(*figure) : Json(); }

Json json_of(const std::optional<Metrics>& metrics) {
  Json json;
  if (!metrics) return json;
  for (const auto& [name, figure] : named(*metrics)) json[name] = json_of(figure);
  return json;
}

}  // namespace

std::string to_json(const Report& report) {
  Json json = {{"version", 1},
               {"device", report.device},
               {"steps", report.steps},
               {"samples_per_second", json_of(report.samples_per_second)},
               {"best_epoch", report.best_epoch},
               {"best_step", report.best_step},
               {"stopped_early", report.stopped_early},
               {"valid", json_of(report.valid)},
               {"test", json_of(report.test)},
               {"epochs", Json::array()},
               {"validations", Json::array()}};
  for (const Report::Epoch& epoch : report.epochs) {
    json["epochs"].push_back({{"epoch", epoch.epoch},
                              {"loss", epoch.loss},
                              {"auxiliary_loss", epoch.auxiliary_loss},
                              {"lr", epoch.lr},
                              {"seconds", epoch.seconds},
                              {"valid", json_of(epoch.valid)}});
  }
  for (const Report::Validation& validation : report.validations) {
    json["validations"].push_back(
        {{"epoch", validation.epoch}, {"step", validation.step}, {"valid", json_of(validation.valid)}});
  }
  return json.dump(2) + "\n";
}

std::string describe(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, figure] : named(metrics)) {
    if (figure) text += fmt::format("{}{} {:.4f}", text.empty() ? "" : ", ", name, *figure);
  }
  return text;
}

}  // namespace din
