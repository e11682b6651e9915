#include "update/scored_rows.h"

#include <cmath>

#include "core/raw_bytes.h"
#include "metrics/figures.h"

namespace din {
namespace {

Json json_of_ranks(const Ranks& ranks, Index top) {
  Json json = Json::object();
  for (const auto& [name, value] : rank_figures(ranks, {top})) json[name] = value;
  return json;
}

Json shares_of_unknown_ids(const LoadedModel& model, const Dataset& rows, const RowMaps& maps) {
  std::vector<std::array<double, 2>> counts(model.tables.size());  // of the known ids and the unknown
  const InputColumns columns = model.config.schema.row_features();
  for (std::size_t at = 0; at < columns.size(); ++at) {
    const std::size_t table = columns[at].table;
    for (Index row = 0; row < rows.rows() && columns[at].kind == InputColumn::kId; ++row) {
      if (const std::uint32_t code = rows.row_features_of(row)[at])
        ++counts[table][model.tables[table].is_unknown(maps[table], code) ? 1 : 0];
    }
  }
  Json json = Json::object();
  for (std::size_t table = 0; table < counts.size(); ++table) {
    const auto [known, unknown] = counts[table];
    if (unknown > 0) json[model.tables[table].spec.name] = unknown / (known + unknown);
  }
  return json;
}

}  // namespace

ScoredNewRows::ScoredNewRows(const Config& config, const Dataset& new_rows, const HeldOutLog& held_out, Forecast said)
    : tasks(said.predictions.empty() ? Tasks() : config.schema.tasks),
      top(config.report.tops[0]),
      rows(held_out.new_rows),
      labels(new_rows.labels.begin(), new_rows.labels.end()),
      clicks(held_out.clicks[kValid].rows),
      forecast(std::move(said)) {}

std::uint64_t ScoredNewRows::key(Index row) const {
  return stable_hash(raw_bytes(std::array{rows.users[row], rows.items[row]}), rows.times[row]);
}

std::vector<float> ScoredNewRows::ndcg_terms() const {
  const std::vector<float> all = rank_terms(forecast.ranks, {top});
  const std::size_t figures = rank_figure_names({top}).size();
  std::vector<float> terms;
  for (std::size_t at = 1; at < all.size(); at += figures) terms.push_back(all[at]);
  return terms;
}

Json ScoredNewRows::figures() const {
  Json json = Json::object();
  for (Index task = 0; task < std::ssize(tasks); ++task) {
    TaskRows labelled;
    for (Index row = 0; row < size(); ++row) {
      if (std::isnan(label(row, task))) continue;
      labelled.predictions.push_back(prediction(row, task));
      labelled.labels.push_back(label(row, task));
    }
    const Metrics metrics = metrics_of_task(tasks[task], 1, labelled);
    Json& own = json["tasks"][name_of(task)] = Json::object();
    for (const char* name : {"auc", "logloss", "calibration", "mae", "rmse"}) {
      if (const std::optional<double> figure = figure_named(metrics, name)) own[name] = *figure;
    }
  }
  if (!clicks.empty()) json["ranking"] = json_of_ranks(forecast.ranks, top);
  return json;
}

ServedScores score_with_served(const LoadedModel& model, const JobRows& rows, Device& device) {
  const Dataset& new_rows = *rows.splits.rows(kValid);
  RowMaps maps(model.tables.size());
  ModelView view = model.view();
  view.vectors = new_rows.vectors;
  std::optional<Forecaster> forecaster;
  Json unknown_ids;
  device.team->together([&] {
    for (std::size_t table = 0; table < maps.size(); ++table)
      extend_map(model.tables[table], rows.splits.dictionaries[table], maps[table], *device.pool);
    unknown_ids = shares_of_unknown_ids(model, new_rows, maps);
    forecaster.emplace(view, maps, new_rows, rows.held_out, *device.pool);
  });
  forecaster->score_until(new_rows.rows());
  ServedScores served{{model.config, new_rows, rows.held_out, forecaster->forecast()}, Json::object(), unknown_ids};
  if (const std::optional<double> area = rows.splits.item_rate_auc[kValid])
    served.baseline["tasks"][served.scored.name_of(model.config.schema.click_task)]["auc"] = *area;
  if (!served.scored.clicks.empty())
    device.team->lead(
        [&] { served.baseline["ranking"] = json_of_ranks(forecaster->ranks_by_popularity(), served.scored.top); });
  return served;
}

}  // namespace din
