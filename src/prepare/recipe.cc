#include "prepare/recipe.h"

#include <nlohmann/json.hpp>

#include "core/log.h"

namespace din {
namespace {

template <class Visit>
void for_stored(const Visit& visit) {
  for_settings([&](const Setting& setting, auto member) { visit(setting.flag.substr(2), member); });
  visit("has-catalogue", &Recipe::has_catalogue);
  visit("has-users", &Recipe::has_users);
  visit("has-history-log", &Recipe::has_history_log);
  visit("history-has-items", &Recipe::history_has_items);
  visit("catalogue-columns", &Recipe::catalogue_columns);
  visit("user-columns", &Recipe::user_columns);
}

void require(bool holds, std::string_view complaint) {
  if (!holds) throw InputError(fmt::format("{}\n  din_prepare --help lists the flags.", complaint));
}

}  // namespace

void check_recipe(const Recipe& recipe) {
  const Recipe usual;
  require(recipe.label.empty() || recipe.rating.empty(), "--label and --rating both give the label. Keep one.");
  require(!recipe.rating.empty() || recipe.min_rating == usual.min_rating,
          "--min-rating needs --rating, the ratings' column.");
  require(recipe.negative_rate > 0 && recipe.negative_rate <= 1, "--negative-rate must be above 0, and at most 1.");
  require(recipe.negative_rate == 1 || !recipe.samples_negatives(),
          "--negative-rate needs --label or --rating. Without them, --negatives gives the number of negatives.");
  require(recipe.negatives == 1 || recipe.samples_negatives(),
          "--negatives is for a log of clicks alone, without --label or --rating.");
  require(recipe.negatives >= 1 && recipe.negatives <= 1000, "--negatives must be from 1 to 1000.");
  require(recipe.max_length >= 1 && recipe.max_length <= 1'000'000, "--max-length must be from 1 to 1000000.");
  require(recipe.split.empty() || recipe.split == "last" || recipe.split == "time" || recipe.split == "user",
          "--split must be last, time or user.");
  require(recipe.format == "csv" || recipe.format == "jsonl" || recipe.format == "parquet",
          "--format must be csv, jsonl or parquet.");
  require(!recipe.list_separator.empty(), "--list-separator must not be empty.");
  require(recipe.has_catalogue || recipe.items_key.empty(), "--items-key needs --items.");
  require(recipe.has_users || recipe.users_key.empty(), "--users-key needs --users.");
  require(recipe.has_history_log || (recipe.history_user + recipe.history_item + recipe.history_time).empty(),
          "--history-user, --history-item and --history-time need --history-log.");
  require(recipe.user != recipe.item && recipe.user != recipe.time && recipe.item != recipe.time,
          "--user, --item and --time must name three columns.");
  for (const std::string& column : recipe.keep) {
    require(column != recipe.label && column != recipe.rating,
            fmt::format("--keep {} would give the label away.", column));
  }
}

std::string recipe_to_json(const Recipe& recipe) {
  nlohmann::ordered_json json{{"version", Recipe::kVersion}};
  for_stored([&](const std::string& key, auto member) { json[key] = recipe.*member; });
  try {
    return json.dump();
  } catch (const nlohmann::json::type_error&) {
    throw InputError("a flag's value is not UTF-8 text.");
  }
}

Recipe reuse_recipe(const std::string& json, const std::string& file, const Recipe& given) {
  if (json.empty())
    throw InputError(fmt::format(
        "{}: there is no recipe in it.\n  Only a model trained from a config.json of din_prepare has one.", file));
  const auto stored = nlohmann::ordered_json::parse(json);
  if (stored.value("version", nlohmann::ordered_json()) != Recipe::kVersion)
    throw InputError(fmt::format("{}: \"prepare.version\" is not {}, which this din reads.\n  Upgrade din.", file,
                                 Recipe::kVersion));
  Recipe recipe;
  for_stored([&](const std::string& key, auto member) {
    try {
      stored.at(key).get_to(recipe.*member);
    } catch (const nlohmann::json::exception&) {
      throw InputError(
          fmt::format("{}: \"prepare.{}\" is missing or damaged.\n  Copy the model again from its source.", file, key));
    }
  });
  for_settings([&](const Setting& setting, auto member) {
    if (given.*member == Recipe().*member || given.*member == recipe.*member) return;
    if (setting.shapes_model)
      throw InputError(fmt::format(
          "{}: {} would change the model's inputs.\n  Leave it out, or prepare without --recipe.", file, setting.flag));
    recipe.*member = given.*member;
  });
  return recipe;
}

}  // namespace din
