#include "train/page.h"

#include <algorithm>
#include <sstream>

#include "config/document.h"

namespace din {
namespace {

Json json_of_slices(const Diagnosis::Slices& slices) {
  Json json = Json::array();
  for (const auto& [least, most, rows, auc] : slices)
    json.push_back({{"least", least}, {"most", most}, {"rows", rows}, {"auc", json_of(auc)}});
  return json;
}

Json json_of_diagnosis(const Diagnosis& diagnosis, const Schema& schema) {
  Json json{{"split", kSplitNames[diagnosis.split]},
            {"click_task", schema.tasks[schema.click_task].name},
            {"by_length", Json::array()},
            {"by_frequency", json_of_slices(diagnosis.by_frequency)}};
  for (const auto& [roc, calibration] : diagnosis.curves)
    json["curves"].push_back({{"roc", roc}, {"calibration", calibration}});
  for (std::size_t history = 0; history < diagnosis.by_length.size(); ++history)
    json["by_length"].push_back(
        {{"history", schema.histories[history].name}, {"slices", json_of_slices(diagnosis.by_length[history])}});
  return json;
}

/// The steps and losses of the journal, without those that a resumed run has taken again.
Json loss_curve(const std::string& journal) {
  std::map<Index, double> losses;
  std::istringstream lines(journal);
  for (std::string line; std::getline(lines, line);) {
    if (std::count_if(line.begin(), line.end(), [](char letter) { return letter == '[' || letter == '{'; }) > 1)
      continue;  // din's lines are flat
    Json entry = Json::parse(line, nullptr, false);
    if (!entry.is_object() || !entry["step"].is_number()) continue;  // cut short by a crash
    if (entry["event"] == "start") losses.erase(losses.upper_bound(entry["step"]), losses.end());
    if (entry["event"] == "train" && entry["loss"].is_number()) losses[entry["step"]] = entry["loss"];
  }
  return losses;
}

}  // namespace

std::string report_page(const Config& config, const Report& report, const std::string& journal) {
  const Json data{{"name", Path(config.file).filename().string()},
                  {"metrics", Json::parse(to_json(report))},
                  {"losses", loss_curve(journal)},
                  {"diagnosis", report.diagnosis ? json_of_diagnosis(*report.diagnosis, config.schema) : Json()}};
  return filled_page(kPageTemplate, data);
}

std::string filled_page(std::string_view page_template, const Json& data) {
  // Without a "<", no text of the user's can end the script element that holds it. The page shows it by textContent.
  std::string text;
  for (const char letter : data.dump(-1, ' ', true, Json::error_handler_t::replace))
    text += letter == '<' ? "\\u003c" : std::string(1, letter);
  std::string page(page_template);
  for (const auto& [mark, content] : {std::pair<std::string_view, std::string_view>("/*STYLE*/", kPageStyle),
                                      {"/*HELPERS*/", kPageHelpers},
                                      {"/*CHART*/", kChartScript},
                                      {"/*DATA*/", text}})
    page.replace(page.rfind(mark), mark.size(), content);
  return page;
}

}  // namespace din
