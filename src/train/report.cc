#include "train/report.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "data/rows/splits.h"
#include "io/section.h"

namespace din {
namespace {

Json json_of_columns(const Diagnosis& diagnosis) {
  Json json = Json::object();
  for (const auto& [column, entries] : diagnosis.by_column) {
    for (const auto& [value, rows, metrics] : entries)
      json[column].emplace_back(Json{{"value", value}, {"rows", rows}}).update(json_of(metrics));
  }
  return json;
}

/// Both changes are positive if the input helps.
Json json_of_harm(const Metrics& intact, const Metrics& shuffled) {
  const auto loss_of = [](const Metrics& metrics) { return metrics.loss ? metrics.loss : metrics.logloss; };
  const auto minus = [](std::optional<double> a, std::optional<double> b) { return a && b ? Json(*a - *b) : Json(); };
  return {{"auc_drop", minus(intact.auc, shuffled.auc)}, {"loss_rise", minus(loss_of(shuffled), loss_of(intact))}};
}

Json json_of_ranking(const Report::Ranking& ranking) {
  Json json{{"split", kSplitNames[ranking.split]}, {"items", ranking.items}, {"clicks", ranking.clicks}};
  for (const auto& [name, value] : ranking.popularity) json["popularity"][name] = value;
  for (std::size_t figure = 0; ranking.stages && figure < ranking.stages->names.size(); ++figure) {
    const std::string& name = ranking.stages->names[figure];
    const Difference& own = *ranking.stages->figures[figure];
    json["shortlist_alone"][name] = own.first;
    json["ranker_gain"][name] = {{"difference", own.second - own.first}, {"low", own.low}, {"high", own.high}};
  }
  return json;
}

Json json_of_importance(const Importance& importance) {
  Json json{{"rows", importance.rows}, {"inputs", Json::array()}};
  for (const auto& [name, is_history, shuffled] : importance.inputs) {
    Json& entry = json["inputs"].emplace_back(Json{{is_history ? "history" : "column", name}});
    entry.update(json_of_harm(importance.intact, shuffled));
    for (std::size_t task = 0; task < shuffled.tasks.size(); ++task)
      entry["tasks"][shuffled.tasks[task].task] = json_of_harm(importance.intact.tasks[task], shuffled.tasks[task]);
  }
  return json;
}

}  // namespace

Json json_of(const LossFigures& losses) {
  Json json{{"loss", losses.total}, {"auxiliary_loss", 0.0}};
  for (const auto& [name, loss] : losses.helpers) json[name] = loss;
  return json;
}

std::string to_json(const Report& report) {
  Json json = {{"version", 1},
               {"device", report.device},
               {"ranks", report.ranks},
               {"bytes_sent_per_step", std::llround(report.bytes_sent_per_step)},
               {"steps", report.steps},
               {"samples_per_second", json_of(report.samples_per_second)},
               {"best_epoch", report.best_epoch},
               {"best_step", report.best_step},
               {"stopped_early", report.stopped_early},
               {"valid", json_of(report.valid)},
               {"test", json_of(report.test)},
               {"popularity_auc",
                {{"valid", json_of(report.popularity_auc[kValid])}, {"test", json_of(report.popularity_auc[kTest])}}},
               {"skipped_rows",
                {{"train", report.skipped_rows[kTrain]},
                 {"valid", report.skipped_rows[kValid]},
                 {"test", report.skipped_rows[kTest]}}},
               {"tables", Json::object()},
               {"epochs", Json::array()},
               {"validations", Json::array()}};
  for (const Report::Table& table : report.tables) {
    Json unknown;
    for (const Split split : kSplits) unknown[kSplitNames[split]] = json_of(table.unknown_share[split]);
    json["tables"][table.name] = {{"type", table.type},
                                  {"placement", table.on_host   ? "host"
                                                : table.sharded ? "sharded"
                                                                : "device"},
                                  {"distinct_ids", table.ids},
                                  {"rows", table.rows},
                                  {"bytes", table.bytes},
                                  {"state_bytes", table.state_bytes},
                                  {"colliding_ids", table.colliding_ids},
                                  {"admitted_ids", table.admitted},
                                  {"evicted_ids", table.evicted},
                                  {"unknown_share", unknown}};
  }
  for (const Report::Epoch& epoch : report.epochs) {
    Json& own = json["epochs"].emplace_back(Json{{"epoch", epoch.epoch}});
    own.update(json_of(epoch.losses));
    own.update({{"lr", epoch.lr}, {"seconds", epoch.seconds}, {"valid", json_of(epoch.valid)}});
    for (const auto& [name, loss] : epoch.losses.tasks) own["task_losses"][name] = loss;
  }
  for (const Report::Validation& validation : report.validations) {
    json["validations"].push_back(
        {{"epoch", validation.epoch}, {"step", validation.step}, {"valid", json_of(validation.valid)}});
  }
  if (!report.log_notes.empty()) json["log"] = report.log_notes;
  if (report.item_rate_auc[kValid] || report.item_rate_auc[kTest])
    json["item_rate_auc"] = {{"valid", json_of(report.item_rate_auc[kValid])},
                             {"test", json_of(report.item_rate_auc[kTest])}};
  if (report.diagnosis && !report.diagnosis->by_column.empty()) json["by"] = json_of_columns(*report.diagnosis);
  if (report.ranking) json["ranking"] = json_of_ranking(*report.ranking);
  if (report.at_one_time) {
    Json& order =
        json["user_order"] = {{"split", report.test ? "test" : "valid"}, {"gauc", json_of(report.at_one_time->gauc)}};
    for (const Metrics& task : report.at_one_time->tasks) order["tasks"][task.task]["gauc"] = json_of(task.gauc);
  }
  if (!report.learned_until.empty()) json["learned_until"] = report.learned_until;
  if (report.importance) json["importance"] = json_of_importance(*report.importance);
  if (!report.config.empty()) json["config"] = Json::parse(report.config);
  if (!report.input.empty()) json["input"] = Json::parse(report.input);
  return json.dump(2) + "\n";
}

Report history_from_json(const std::string& text) {
  const Json json = Json::parse(text);
  Report report{.steps = json.at("steps"),
                .best_epoch = json.at("best_epoch"),
                .best_step = json.at("best_step"),
                .stopped_early = json.at("stopped_early")};
  for (const Json& epoch : json.at("epochs")) {
    LossFigures losses{epoch.at("loss")};
    const Json of_tasks = epoch.value("task_losses", Json::object());
    for (const auto& [name, loss] : of_tasks.items()) losses.tasks.emplace_back(name, loss);
    for (const auto& [name, loss] : epoch.items()) {
      if (name.ends_with("_loss")) losses.helpers.emplace_back(name, loss);
    }
    report.epochs.push_back(
        {epoch.at("epoch"), losses, epoch.at("lr"), epoch.at("seconds"), metrics_from(epoch.at("valid"))});
  }
  for (const Json& validation : json.at("validations"))
    report.validations.push_back(
        {validation.at("epoch"), validation.at("step"), *metrics_from(validation.at("valid"))});
  return report;
}

std::string describe(const Report::Table& table) {
  std::string text = fmt::format(
      "table {} ({}{}): {} ids, {} rows, {} and {} of state, {} colliding; unknown:", table.name, table.type,
      table.on_host   ? ", on the host"
      : table.sharded ? ", sharded"
                      : "",
      table.ids, table.rows, describe_bytes(table.bytes), describe_bytes(table.state_bytes), table.colliding_ids);
  for (const Split split : kSplits) {
    if (table.unknown_share[split])
      text += fmt::format(" {} {:.1f}%", kSplitNames[split], 100 * *table.unknown_share[split]);
  }
  return text;
}

}  // namespace din
