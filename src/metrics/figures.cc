#include "metrics/figures.h"

#include <fmt/format.h>

namespace din {
namespace {

using Json = nlohmann::ordered_json;

struct Figure {
  const char* name;
  std::optional<double> Metrics::*member;
  bool is_always_written;  // If not, it is left out where it is undefined.
};

constexpr std::array kFigures{Figure{"auc", &Metrics::auc, true},
                              Figure{"gauc", &Metrics::gauc, true},
                              Figure{"logloss", &Metrics::logloss, true},
                              Figure{"accuracy", &Metrics::accuracy, true},
                              Figure{"calibration", &Metrics::calibration, true},
                              Figure{"ece", &Metrics::ece, true},
                              Figure{"request_auc", &Metrics::request_auc, false},
                              Figure{"request_ndcg", &Metrics::request_ndcg, false},
                              Figure{"mae", &Metrics::mae, false},
                              Figure{"rmse", &Metrics::rmse, false},
                              Figure{"loss", &Metrics::loss, false}};

Json own_figures(const Metrics& metrics) {
  const bool is_task_of_number = !metrics.task.empty() && metrics.mae;
  Json json = Json::object();
  for (const auto& [name, value] : metrics.of_catalogue) json[name] = value;
  for (const auto& [name, member, is_always_written] : kFigures) {
    if (metrics.*member || (is_always_written && !is_task_of_number)) json[name] = json_of(metrics.*member);
  }
  return json;
}

Metrics own_figures_from(const Json& json) {
  Metrics metrics;
  for (const auto& [name, value] : json.items()) {
    if (name == "mrr" || name.find('@') != std::string::npos) metrics.of_catalogue.emplace_back(name, value);
  }
  for (const Figure& figure : kFigures) {
    if (json.value(figure.name, Json()).is_number()) metrics.*figure.member = json[figure.name].get<double>();
  }
  return metrics;
}

std::string describe_own_figures(const Metrics& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics.of_catalogue) parts.push_back(fmt::format("{} {:.4f}", name, value));
  for (const Figure& figure : kFigures) {
    if (const std::optional<double> value = metrics.*figure.member)
      parts.push_back(fmt::format("{} {:.4f}", figure.name, *value));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

Json json_of(const std::optional<double>& figure) { return figure ? Json(*figure) : Json(); }

Json json_of(const std::optional<Metrics>& metrics) {
  if (!metrics) return nullptr;
  Json json = own_figures(*metrics);
  for (const Metrics& task : metrics->tasks) json["tasks"][task.task] = own_figures(task);
  return json;
}

std::optional<Metrics> metrics_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  Metrics metrics = own_figures_from(json);
  const Json tasks = json.value("tasks", Json::object());
  for (const auto& [name, figures] : tasks.items()) metrics.tasks.emplace_back(own_figures_from(figures)).task = name;
  return metrics;
}

Json flat_json_of(const Metrics& metrics) {
  Json json = own_figures(metrics);
  for (const Metrics& task : metrics.tasks) {
    const Json figures = own_figures(task);
    for (const auto& [name, value] : figures.items()) json[task.task + "/" + name] = value;
  }
  return json;
}

std::optional<double> figure_named(const Metrics& metrics, std::string_view name) {
  for (const auto& [own, value] : metrics.of_catalogue) {
    if (own == name) return value;
  }
  for (const Figure& figure : kFigures) {
    if (figure.name == name) return metrics.*figure.member;
  }
  return std::nullopt;
}

bool is_more_better(std::string_view figure) {
  return figure.ends_with("auc") || figure.ends_with("ndcg") || figure == "mrr" || figure.find('@') != figure.npos;
}

std::string describe(const Metrics& metrics, std::string_view remark) {
  std::string text =
      describe_own_figures(metrics.tasks.empty() ? metrics
                                                 : Metrics{.loss = metrics.loss, .of_catalogue = metrics.of_catalogue})
          .append(remark);
  for (const Metrics& task : metrics.tasks) text += fmt::format("\n  {}: {}", task.task, describe_own_figures(task));
  return text;
}

}  // namespace din
