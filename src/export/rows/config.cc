#include "export/rows/config.h"

#include <algorithm>
#include <bit>

#include "config/document.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// Buckets serve a number of any scale and any skew.
Json input_of(const Attribute& attribute, Json input, Json& tables) {
  if (attribute.kind == Attribute::kNumber) {
    input["transform"] = "bucket";
    return input;
  }
  input["table"] = attribute.table;
  tables[attribute.table] = {{"dim", 18}};
  if (attribute.kind == Attribute::kList) input["pool"] = "mean";
  return input;
}

/// The rows keep their lists as the files have them, and training leaves the padding out.
void put_paddings(const Recipe& recipe, const Columns& columns, Json& data) {
  Attributes attributes;
  for (const Attributes* own : {&columns.of_item, &columns.of_user, &columns.of_event})
    attributes.insert(attributes.end(), own->begin(), own->end());
  for (const HistoryField& field : columns.history) attributes.push_back(field.values);
  for (const std::string& padding : recipe.paddings) {
    const std::size_t equals = padding.find('=');
    for (const Attribute& attribute : attributes) {
      if (attribute.kind == Attribute::kList && is_named({padding.substr(0, equals)}, attribute.source))
        data["padding"][attribute.name] = padding.substr(equals + 1);
    }
  }
}

Json new_config(const Recipe& recipe, const Columns& columns) {
  Json tables;
  Json features = Json::array();
  const std::span<const Attribute> kept = std::span(columns.of_event).first(recipe.keep.size());
  for (const std::span<const Attribute> attributes : {std::span(columns.of_item), std::span(columns.of_user), kept}) {
    for (const Attribute& attribute : attributes) {
      if (columns.is_in_history(attribute)) continue;
      features.push_back(input_of(attribute, {{"column", attribute.name}}, tables));
      if (attributes.data() == columns.of_item.data()) features.back()["of_item"] = true;
    }
  }
  Json fields;
  for (const HistoryField& field : columns.history) {
    Json input;
    if (!field.target.empty()) input["target"] = field.target;
    input["history"] = field.values.name;
    fields.push_back(input_of(field.values, input, tables));
  }
  Json data = {{"dir", "."},      {"train", nullptr},       {"valid", nullptr},
               {"test", nullptr}, {"label", columns.label}, {"group", columns.user}};
  if (!recipe.weight.empty()) data["weight"] = columns.of_event.back().name;
  if (recipe.negative_rate < 1) data["negative_rate"] = recipe.negative_rate;
  put_paddings(recipe, columns, data);
  return {{"version", 1},
          {"data", data},
          {"tables", tables},
          {"features", features},
          {"histories", Json::array({{{"name", "clicks"}, {"max_length", recipe.max_length}, {"fields", fields}}})},
          {"model", {{"type", "din"}}},
          {"optimizer", {{"type", "adam"}, {"lr", 0.001}}},
          {"train", {{"epochs", 3}, {"batch_size", 128}, {"fresh_negatives", recipe.samples_negatives()}}}};
}

/// The settings of configs/amz_beauty.json, with about as many steps an epoch for a smaller log. Their tables forget
/// within an epoch, which would undo a warm start.
void tune(const Recipe& recipe, const Columns& columns, const std::array<Index, 3>& rows, Json& json) {
  constexpr Index kStepsPerEpoch = 256;
  const std::string& items = columns.of_item.front().table;
  for (const auto& [name, table] : json["tables"].items())
    table = {{"dim", 32}, {"half_life", name == items ? 0.4 : 1.0}};
  json["model"]["attention"] = Json::array({32});
  json["optimizer"].update({{"lr", 0.006}, {"table_lr", 0.003}, {"average_half_life", 2}});
  const auto batch_size = std::bit_floor(std::clamp<std::size_t>(rows[kTrain] / kStepsPerEpoch, 32, 1024));
  json["train"].update({{"epochs", 32}, {"batch_size", batch_size}, {"grouped", recipe.samples_negatives()}});
  if (rows[kValid] > 0) json["train"]["patience"] = 8;
}

/// Without what belongs to that one run.
Json config_of(const Config& model) {
  Json json = Json::parse(model.resolved);
  for (const char* key : {"format", "encoding", "valid_fraction", "cache"}) json["data"].erase(key);
  json["train"].erase("warm_start");
  for (const TableSpec& table : model.tables) {
    Json& own = json["tables"][table.name];
    if (table.compression) own.erase("sizes");
    if (!table.vectors.empty()) own["vectors"] = table.vectors.string();
    if (own.value("vocabulary", Json()).is_string()) own["vocabulary"] = table.vocabulary.string();
  }
  return json;
}

}  // namespace

std::string config_for_prepared(const Recipe& recipe, const Columns& columns, const std::array<Index, 3>& rows,
                                bool window, const Config* model) {
  Json json = model != nullptr ? config_of(*model) : new_config(recipe, columns);
  if (model == nullptr && !window) tune(recipe, columns, rows, json);
  json["data"]["dir"] = ".";
  for (const std::string& column : recipe.known_before) {
    Json& known = json["data"]["known_before"];
    if (std::find(known.begin(), known.end(), column) == known.end()) known.push_back(column);
  }
  for (const Split split : kSplits)
    json["data"][kSplitNames[split]] = rows[split] > 0 ? Json(std::string(kSplitNames[split]) + ".jsonl") : Json();
  json["prepare"] = Json::parse(recipe_to_json(recipe));
  return json.dump(2) + "\n";
}

}  // namespace din
