#include "export/rows/config_rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/ranking.h"
#include "core/log.h"
#include "data/events/records.h"
#include "data/events/row_choice.h"
#include "export/rows/row_file.h"
#include "io/drafts.h"
#include "io/section.h"

namespace din {

namespace {

/// Adds the columns that the model reads, and then those that say which event a row is. Returns the sources of the
/// latter.
std::vector<ValueSource> add_columns(const Config& config, LogSpec& spec, RowFile& file) {
  const Schema& schema = config.schema;
  for (const Task& task : schema.tasks) file.add(task.label, true, 0);
  file.add(schema.weight, true, 0);
  file.add_inputs(spec, schema);
  const std::array<std::string, 3> keys = spec.logs[kMainLog].keys;
  Names carried = config.report.by.value_or(Names());
  carried.insert(carried.begin(), {keys[EventLines::kUser], keys[EventLines::kItem], schema.group, schema.request});
  std::vector<ValueSource> kept;
  for (const std::string& name : carried) {
    if (file.add(name, false, 0)) kept.push_back(spec.use(kMainLog, {name}));
  }
  if (!spec.logs[kMainLog].is_unordered() && file.add(keys[EventLines::kTime], false, 0))
    kept.push_back(spec.use(kMainLog, {keys[EventLines::kTime], StoredColumn::kText}));
  return kept;
}

/// Counters and vectors become a feature for each of their numbers.
Json features_of_rows(const Config& config) {
  Json features = Json::array();
  for (const InputColumn& column : config.schema.features) {
    if (column.forest) {
      const int place = std::stoi(column.forest->scope.substr(column.forest->scope.find('.') + 1));
      if (column.forest_word == 0) features.push_back(Json::parse(config.resolved)["features"][place]);
      continue;
    }
    Json& feature = features.emplace_back(Json{{"column", column.name}});
    if (column.kind != InputColumn::kNumber) feature["table"] = config.tables[column.table].name;
    if (column.is_bag()) feature["pool"] = column.kind == InputColumn::kSumOfIds ? "sum" : "mean";
    if (column.number.transform == NumberTransform::kLog) feature["transform"] = "log";
    if (column.number.transform == NumberTransform::kBucket)
      feature.update({{"transform", "bucket"}, {"buckets", column.number.buckets}});
    if (column.of_item) feature["of_item"] = true;
  }
  return features;
}

/// Drops the histories from `first` on, with the tables that only they use.
void drop_histories(const Config& config, Index first, Json& json) {
  json["histories"].erase(json["histories"].begin() + first, json["histories"].end());
  InputColumns kept = config.schema.features;
  for (const HistorySpec& history : std::span(config.schema.histories).first(first))
    std::ranges::copy(history.lists(), std::back_inserter(kept));
  for (const HistorySpec& history : std::span(config.schema.histories).subspan(first)) {
    for (const InputColumn& field : history.lists()) {
      const auto shares_table = [&](const InputColumn& other) {
        return other.has_table() && other.table == field.table;
      };
      if (field.has_table() && std::ranges::none_of(kept, shares_table))
        json["tables"].erase(config.tables[field.table].name);
    }
  }
}

std::string config_of_rows(const Config& config, const Json& files) {
  Json json = Json::parse(config.resolved);
  Json data{{"dir", "."}, {"source", kMarkOfWrittenRows}};
  data.update(files);
  for (const char* key :
       {"label", "group", "request", "weight", "negative_rate", "ids", "outliers", "known_before", "padding"}) {
    if (json["data"].contains(key)) data[key] = json["data"][key];
  }
  json["data"] = data;
  if (config.model.shortlist) {
    json["model"].erase("shortlist");
    if (!config.model.has_ranker()) json["model"] = {{"type", "din"}};
    const auto has_one_part = [](const TableSpec& table) { return table.parts == 1; };
    if (config.has_drawn_negatives && std::ranges::all_of(config.tables, has_one_part))
      json["model"]["sampling_correction"] = kUsualSamplingCorrection;
    if (config.has_drawn_negatives) json["train"].erase("monitor");
    if (json.contains("report")) json["report"] = {{"by", config.report.by.value_or(Names())}};
    if (const Index first = config.model.shortlist->first_history; first > 0) drop_histories(config, first, json);
  }
  json["features"] = features_of_rows(config);
  for (Json& history : json["histories"]) {
    for (const char* key : {"log", "only"}) history.erase(key);
    for (Json& field : history["fields"])
      field["history"] = history["name"].get<std::string>() + "." + field["history"].get<std::string>();
  }
  return json.dump(2) + "\n";
}

/// The config beside them proves that the rows are din's.
void require_free_folder(const Path& folder, const Names& names, bool force) {
  const Path config = folder / "config.json";
  const bool is_ours = std::filesystem::is_regular_file(config) &&
                       !std::filesystem::exists(folder / "weights.safetensors") &&
                       read_start(config, 1 << 12).find(kMarkOfWrittenRows) != std::string::npos;
  for (const std::string& name : names) {
    if (!std::filesystem::exists(folder / name)) continue;
    if (!force) refuse_taken_path(folder / name);
    const bool is_named_there =
        is_ours && (name == "config.json" || read_file(config).find(lenient_json_string(name)) != std::string::npos);
    if (!is_named_there) refuse_foreign_path(folder / name);
  }
}

}  // namespace

std::string write_rows_of_config(const Config& config, const Path& folder, const std::string& format, bool force) {
  if (!config.log)
    throw InputError(
        fmt::format("{}: it has no data.events, so its rows are files already.\n  din_init writes a config for a log.",
                    config.file));
  if (format != "jsonl" && format != "parquet") throw InputError("--output-format must be jsonl or parquet.");
  const Names names{"train." + format, "valid." + format, "test." + format, "config.json"};
  const FolderLock lock(folder);
  require_free_folder(folder, names, force);

  LogSpec spec = *config.log;
  spec.cache.keeps = false;
  spec.training_negatives = LogSpec::kByPopularity;
  spec.shortlist_history.reset();
  if (config.model.shortlist)
    log_info(
        "a shortlist needs the log itself, so the rows' config has a ranker alone, and any negatives go by popularity");
  RowFile file;
  const std::vector<ValueSource> kept = add_columns(config, spec, file);
  ThreadPool pool(available_cores());
  const auto store = std::make_shared<EventStore>(std::move(spec), pool);
  const ChosenRows chosen = choose_rows(*store, config.schema, pool);
  require_validation_rows(*store, chosen);
  const auto rows = std::make_shared<RowsOfLog>(config.file, store, config.schema, kept, chosen.lines, chosen.by_time,
                                                chosen.is_drawn, pool, chosen.starts[kValid]);

  Publication publication(folder);
  Json files;
  std::string summary = "rows\n";
  for (const Split split : kSplits) {
    const Index count = chosen.starts[split + 1] - chosen.starts[split];
    if (count == 0) continue;
    file.write(records_of(rows, chosen.starts[split], chosen.starts[split + 1]), publication.add(names[split]), format);
    files[kSplitNames[split]] = names[split];
    summary += fmt::format("  {:<14}{:>11} rows\n", names[split], count);
  }
  write_file(publication.add("config.json"), config_of_rows(config, files));
  publication.commit();
  return fmt::format("{}  {}\n{}next\n  din_train --config {}\n", summary, chosen.split, store->describe_dropped(),
                     (folder / "config.json").string());
}

}  // namespace din
