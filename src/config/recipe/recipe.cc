#include "config/recipe/recipe.h"

#include <nlohmann/json.hpp>

#include "core/log.h"
#include "data/events/spec.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"

namespace din {
namespace {

template <class Visit>
void for_stored(const Visit& visit) {
  for_settings(
      [&](const Setting& setting, auto member) { visit(setting.flag.substr(2), member, setting.is_always_stored); });
  visit("has-catalogue", &Recipe::has_catalogue, true);
  visit("has-users", &Recipe::has_users, true);
  visit("has-history-log", &Recipe::has_history_log, true);
  visit("history-has-items", &Recipe::history_has_items, true);
  visit("catalogue-columns", &Recipe::catalogue_columns, true);
  visit("user-columns", &Recipe::user_columns, true);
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
  if (!recipe.lowest_rating.empty()) {
    const ParsedNumber lowest = parse_number(recipe.lowest_rating, false);
    require(!recipe.rating.empty(), "--lowest-rating needs --rating, the ratings' column.");
    require(lowest.fault == ParsedNumber::kNone && lowest.value < recipe.min_rating,
            "--lowest-rating must be a number below --min-rating.");
  }
  require(recipe.negative_rate > 0 && recipe.negative_rate <= 1, "--negative-rate must be above 0, and at most 1.");
  require(recipe.negative_rate == 1 || !recipe.samples_negatives(),
          "--negative-rate needs --label or --rating. Without them, --negatives gives the number of negatives.");
  require(recipe.negatives == 1 || recipe.samples_negatives(),
          "--negatives is for a log of clicks alone, without --label or --rating.");
  require(recipe.negatives >= 1 && recipe.negatives <= 1000, "--negatives must be from 1 to 1000.");
  require(recipe.max_length >= 1 && recipe.max_length <= 1'000'000, "--max-length must be from 1 to 1000000.");
  require(recipe.split.empty() || std::ranges::count(Splitter::kRuleNames, recipe.split) > 0,
          "--split must be auto, last, time or user.");
  require(recipe.format == "csv" || recipe.format == "jsonl" || recipe.format == "parquet",
          "--format must be csv, jsonl or parquet.");
  require(!recipe.list_separator.empty(), "--list-separator must not be empty.");
  require(recipe.has_catalogue || recipe.items_key.empty(), "--items-key needs --items.");
  require(recipe.has_catalogue || !recipe.has_partial_items, "--partial-items needs --items.");
  require(recipe.has_users || recipe.users_key.empty(), "--users-key needs --users.");
  require(recipe.has_history_log || (recipe.history_user + recipe.history_item + recipe.history_time).empty(),
          "--history-user, --history-item and --history-time need --history-log.");
  require(recipe.user != recipe.item && recipe.user != recipe.time && recipe.item != recipe.time,
          "--user, --item and --time must name three columns.");
  for (const std::string& padding : recipe.paddings) {
    require(padding.find('=') != padding.npos && !padding.ends_with('='),
            fmt::format("--padding {} must name a column and its filler, as in tags=0.", padding));
  }
  for (const std::string& column : recipe.keep) {
    require(column != recipe.label && column != recipe.rating,
            fmt::format("--keep {} would give the label away.", column));
  }
}

std::string recipe_to_json(const Recipe& recipe) {
  nlohmann::ordered_json json{{"version", Recipe::kVersion}};
  for_stored([&](const std::string& key, auto member, bool is_always_stored) {
    if (is_always_stored || recipe.*member != Recipe().*member) json[key] = recipe.*member;
  });
  for (const InputTable table : {kEvents, kItems, kUsers, kHistoryLog}) {
    for_table_flags([&](const char* name, const char*, const char*, auto member) {
      if (!(recipe.tables[table].*member).empty())
        json["files"][kInputTableNames[table]][name] = recipe.tables[table].*member;
    });
  }
  try {
    return json.dump();
  } catch (const nlohmann::json::type_error&) {
    throw InputError("a flag's value is not UTF-8 text.");
  }
}

Recipe stored_recipe(const std::string& json, const std::string& file) {
  if (json.empty())
    throw InputError(fmt::format(
        "{}: there is no recipe in it.\n  Only a model trained from a config.json of din_prepare has one.", file));
  const auto stored = nlohmann::ordered_json::parse(json);
  if (stored.value("version", nlohmann::ordered_json()) != Recipe::kVersion)
    throw InputError(fmt::format("{}: \"prepare.version\" is not {}, which this din reads.\n  Upgrade din.", file,
                                 Recipe::kVersion));
  Recipe recipe;
  const auto read = [&](const std::string& key, const auto& get) {
    try {
      get();
    } catch (const nlohmann::json::exception&) {
      throw InputError(
          fmt::format("{}: \"prepare.{}\" is missing or damaged.\n  Copy the model again from its source.", file, key));
    }
  };
  for_stored([&](const std::string& key, auto member, bool is_always_stored) {
    if (is_always_stored || stored.contains(key)) read(key, [&] { stored.at(key).get_to(recipe.*member); });
  });
  for (const InputTable table : kInputTables) {
    for_table_flags([&](const char* name, const char*, const char*, auto member) {
      const nlohmann::ordered_json::json_pointer key(fmt::format("/files/{}/{}", kInputTableNames[table], name));
      if (stored.contains(key)) read("files", [&] { stored.at(key).get_to(recipe.tables[table].*member); });
    });
  }
  return recipe;
}

Recipe reuse_recipe(const std::string& json, const std::string& file, const Recipe& given, const IsGiven& is_given) {
  Recipe recipe = stored_recipe(json, file);
  const auto refuse = [&](const std::string& flag) {
    throw InputError(fmt::format(
        "{}: {} would change the model's inputs.\n  Leave it out, or prepare without --recipe.", file, flag));
  };
  for_settings([&](const Setting& setting, auto member) {
    // The look at the files adds to these two, so the flags of the first run need only be among them.
    if (setting.flag == "--list" || setting.flag == "--number") return;
    if (!is_given(setting.flag) || given.*member == recipe.*member) return;
    if (setting.shapes_model) refuse(setting.flag);
    recipe.*member = given.*member;
  });
  for (const auto& [flag, member] : {std::pair("--list", &Recipe::lists), std::pair("--number", &Recipe::numbers)}) {
    for (const std::string& column : given.*member) {
      if (!is_named(recipe.*member, column)) refuse(flag);
    }
  }
  for (const InputTable table : kInputTables) {
    TableFlags& flags = recipe.tables[table];
    Names lists = flags.lists;
    for_table_flags([&](const char* name, const char*, const char*, auto member) {
      if (is_given(flag_prefix(table) + name)) flags.*member = given.tables[table].*member;
    });
    for (const std::string& list : given.tables[table].lists) {
      std::erase(lists, list);
      lists.push_back(list);
    }
    flags.lists = lists;
  }
  return recipe;
}

void gather_lists(Recipe& recipe) {
  for (std::string& list : recipe.lists) {
    if (list.find('=') == list.npos) continue;
    recipe.tables[kEvents].lists.push_back(list);
    list.erase(list.find('='));
  }
  for (const TableFlags& flags : recipe.tables) {
    for (const std::string& list : flags.lists) {
      const std::string column = list.substr(0, list.find('='));
      if (!is_named(recipe.lists, column)) recipe.lists.push_back(column);
    }
  }
}

std::vector<WantedColumn> Recipe::event_keys() const {
  return {{user}, {.name = item, .is_item = true}, {time, time != kNoColumn}};
}

ReadOptions Recipe::reading(InputTable table) const {
  ReadOptions options{
      .encoding = encoding, .list_separator = list_separator, .usual_format = format, .nulls = nulls, .ids = ids};
  if (table != kEvents) TableFlags{.lists = tables[kEvents].lists}.apply_to(options);
  if (table == kRequests) {  // They may need the events' derived columns, and each of them gets a row.
    TableFlags{.derive = tables[kEvents].derive}.apply_to(options);
    options.mark_derived_as_inherited();
    options.keeps_empty_rows = true;
  }
  options.setting_prefix = flag_prefix(table);
  tables[table].apply_to(options);
  return options;
}

}  // namespace din
