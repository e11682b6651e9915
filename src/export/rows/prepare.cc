#include "export/rows/prepare.h"

#include <fmt/format.h>

#include "config/model_files.h"
#include "config/recipe/giveaways.h"
#include "config/recipe/rating_scale.h"
#include "config/recipe/survey.h"
#include "core/log.h"
#include "data/events/records.h"
#include "data/events/row_choice.h"
#include "data/events/scoring_rows.h"
#include "export/rows/config.h"
#include "export/rows/recipe_spec.h"
#include "export/rows/row_file.h"
#include "io/drafts.h"

namespace din {
namespace {

namespace fs = std::filesystem;

Config config_with_recipe(const Path& given) {
  const Path file = fs::is_regular_file(given)    ? given
                    : fs::exists(given / "model") ? given / "model/config.json"
                                                  : given / "config.json";
  if (fs::exists(file))
    return load_config({.file = file.string(), .is_stored = fs::exists(file.parent_path() / kWeightsFile)});
  throw InputError(
      fmt::format("{}: no such file.\n  --recipe names the model/ folder of a finished run.", file.string()));
}

Recipe choose_recipe(const PrepareOptions& options, const std::optional<Config>& model) {
  const LogFiles& files = options.files;
  Recipe recipe = options.recipe;
  gather_lists(recipe);
  if (model) {
    recipe = reuse_recipe(model->recipe, model->file, recipe, options.is_given);
    recipe.ids = model->data.read.ids;
  } else if (recipe.split.empty() && recipe.label.empty()) {
    recipe.split = "auto";  // A stored recipe without a split is from a release in which that meant "last".
  }
  const std::array paths{files.events, files.items, files.users, files.history_log, files.requests};
  for (const InputTable table : kInputTables) {
    recipe.reading(table);
    if (table != kEvents)
      options.recipe.tables[table].require_file(paths[table], std::string("--") + kInputTableNames[table],
                                                flag_prefix(table));
  }
  if (options.lists_seen && files.requests.empty()) throw InputError("--seen needs --score.");
  const auto note_file = [&](bool& is_used, const std::string& path, const char* flag) {
    if (model && is_used == path.empty())
      throw InputError(fmt::format("{}: the model's rows were prepared {} {}.\n  Give the same flag here.", model->file,
                                   is_used ? "with" : "without", flag));
    is_used = !path.empty();
  };
  note_file(recipe.has_catalogue, files.items, "--items");
  note_file(recipe.has_users, files.users, "--users");
  note_file(recipe.has_history_log, files.history_log, "--history-log");
  if (!files.requests.empty() && (!model || !(options.since + options.valid_from + options.test_from).empty()))
    throw InputError(
        "--score needs --recipe, so that its rows are those that the model knows, and takes no time but --as-of.");
  if (files.events.empty() && (files.requests.empty() || !recipe.has_history_log))
    throw InputError("--events is required.\n  din_prepare --help lists the flags.");
  check_recipe(recipe);
  gap_of_flag(recipe.gap);
  recipe_to_json(recipe);
  return recipe;
}

/// din_prepare writes its rows without spaces, and ends each with a history.
bool looks_prepared(const Path& path) {
  const std::string start = read_start(path, 16 << 20);
  if (path.extension() == ".json") return start.find("\"has-catalogue\"") != start.npos;
  const std::string_view row = std::string_view(start).substr(0, start.find('\n'));
  return fs::is_regular_file(path) &&
         (start.empty() || (row.starts_with("{\"") && row.ends_with("]}") && row.find("_history") != row.npos &&
                            row.find("\":[") != row.npos));
}

void require_free_names(const PrepareOptions& options, const Names& names) {
  const LogFiles& files = options.files;
  for (const std::string& name : names) {
    const Path path = Path(options.output) / name;
    if (!fs::exists(path)) continue;
    if (!options.force) refuse_taken_path(path);
    for (const std::string& input : {files.events, files.items, files.users, files.history_log, files.requests}) {
      for (const Path& part : list_parts(input)) {
        if (std::error_code absent; fs::equivalent(part, path, absent))
          throw InputError(
              fmt::format("{}: the output would replace this input.\n  Choose another --output.", path.string()));
      }
    }
    // A model's config holds the recipe too.
    if (!looks_prepared(path) || fs::exists(path.parent_path() / kWeightsFile)) refuse_foreign_path(path);
  }
}

/// Returns, for any of the rows, all items that its user has clicked before it, as JSON.
std::function<std::string(Index)> seen_items(const RowsOfLog& log, ThreadPool& pool) {
  const EventStore& store = *log.store;
  const std::array by_user{sorted_by_user(store, store.log(kMainLog), pool),
                           sorted_by_user(store, store.log(kEarlierLog), pool)};
  return [&store, &rows = log.rows.table, by_user, is_click = store.click_reader(log.schema)](Index row) {
    std::set<std::string> seen;
    for (const LogKind kind : {kMainLog, kEarlierLog}) {
      const EventTable& events = store.log(kind);
      for (const Index event :
           std::ranges::equal_range(by_user[kind], rows.user(row), {}, [&](Index own) { return events.user(own); })) {
        if (events.time(event) < rows.time(row) && events.item(event) > 0 &&
            (kind == kEarlierLog || is_click(events.line(event))))
          seen.insert(lenient_json_string(store.items().id(events.item(event))));
      }
    }
    return fmt::format("[{}]", fmt::join(seen, ","));
  };
}

RowFile file_for(const RowsOfLog& log, const Columns& columns) {
  RowFile file;
  file.add_computed(columns.time, 0, [&rows = log.rows.table](Index row) { return time_text(rows.time(row)); });
  if (!log.is_drawn.empty()) file.add(columns.label, true, 0);
  file.add_inputs(log.store->spec(), log.schema);
  return file;
}

/// Returns a line for each kind of event that was dropped, and for each kind of row that lacks something.
std::string describe_gaps(const RowsOfLog& log) {
  const EventStore& store = *log.store;
  const EventTable& rows = log.rows.table;
  Tally tally = store.dropped();
  Index& of_items = tally["rows' items are not in --items, and have no attributes"];
  Index& of_users = tally["rows' users are not in --users, and have no attributes"];
  for (Index row = 0; row < rows.size(); ++row) {
    of_items += rows.item(row) > store.catalogue_size() ? 1 : 0;
    of_users += !store.spec().users.path.empty() && rows.user(row) > store.listed_users() ? 1 : 0;
  }
  tally["rows have an empty history"] = std::ranges::count(log.rows.histories[0].lengths, 0U);
  return describe(tally);
}

/// Returns each split's clicks. Throws InputError unless training has both classes.
std::array<Index, 3> count_clicks(const EventStore& store, const Schema& schema, const ChosenRows& rows) {
  const ClickReader is_click = store.click_reader(schema);
  std::array<Index, 3> clicks{};
  for (const Split split : kSplits) {
    for (Index row = rows.starts[split]; row < rows.starts[split + 1]; ++row)
      clicks[split] += rows.is_drawn[row] == 0 && is_click(rows.lines.line(row)) ? 1 : 0;
  }
  if (clicks[kTrain] == 0 || clicks[kTrain] == rows.starts[kValid])
    refuse_split(store, rows, clicks[kTrain] == 0 ? "no training row is a click" : "every training row is a click");
  return clicks;
}

void warn_of_training_on_the_future(const ChosenRows& rows) {
  const Time last_trained = rows.lines.time(rows.starts[kValid] - 1);
  if (rows.starts[kTest] == rows.lines.size() || rows.lines.time(rows.starts[kTest]) >= last_trained) return;
  log_warning(
      "training has events later than the test rows, which can flatter the test figures: it ends at {}, and they start "
      "at {}.\n  --split time holds out the latest events instead, as serving would meet them.",
      time_text(last_trained), time_text(rows.lines.time(rows.starts[kTest])));
}

void warn_of_repeats(const EventStore& store, const Schema& schema, ThreadPool& pool) {
  const double share = store.spec().negatives > 0 ? share_of_repeats(store, schema, pool) : 0;
  if (share < 0.1 || share * static_cast<double>(store.log(kMainLog).size()) < 8) return;
  log_warning(
      "{:.0f}% of the clicks repeat an item that their user has clicked before. No drawn negative does, so a model "
      "can score well just by finding the target in the history.\n  If the log has a line for each view, cart and "
      "purchase of an item, keep one kind with --where.",
      100 * share);
}

}  // namespace

std::string prepare_rows(const PrepareOptions& options) {
  const std::optional<Config> model =
      options.model.empty() ? std::nullopt : std::optional(config_with_recipe(options.model));
  Recipe recipe = choose_recipe(options, model);
  const auto time_of = [&](const char* flag, const std::string& text) {
    return time_of_flag(flag, text, recipe.time_format);
  };
  const Period period{time_of("--since", options.since), time_of("--valid-from", options.valid_from),
                      time_of("--test-from", options.test_from), time_of("--as-of", options.as_of)};
  const Splitter::Rule rule = Splitter::rule_for(recipe.split, !recipe.label.empty(), period);
  const bool scores = !options.files.requests.empty();
  const Names names = scores ? Names{"score.jsonl"} : Names{"train.jsonl", "valid.jsonl", "test.jsonl", "config.json"};
  const Path folder = options.output;
  if (fs::exists(folder) && !fs::is_directory(folder))
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", options.output));
  const FolderLock lock(folder);
  require_free_names(options, names);
  const std::string left_out = model ? "" : survey_files(options.files, recipe).left_out;
  const Columns columns(recipe);

  RecipeSpec spec(options.files, recipe, columns);
  spec.log.cache = {CacheSpec::kIfLarge, folder, false};
  spec.log.period = period;
  spec.log.split = rule;
  ThreadPool pool(available_cores());
  const auto store = std::make_shared<EventStore>(spec.log, pool);
  fill_in_item_fields(*store, spec.item_fields, store->log(kEarlierLog));
  std::string summary = "columns\n" + columns.describe(recipe) + left_out + "rows\n";
  if (scores) {
    const EventTable requests = store->read_requests(spec.requests, pool, period.as_of);
    fill_in_item_fields(*store, spec.item_fields, requests);
    const auto rows =
        std::make_shared<RowsOfLog>(RowsOfLog(options.files.requests, store, spec.schema, {}, requests, {}, {}, pool));
    RowFile file = file_for(*rows, columns);
    if (options.lists_seen) file.add_computed(columns.seen_key(), 1, seen_items(*rows, pool));
    file.write(records_of(rows, 0, requests.size()), folder / names[0], "jsonl");
    return summary + fmt::format("  {} in {}\n", requests.size(), (folder / names[0]).string()) + describe_gaps(*rows);
  }

  require_one_scale(*store, recipe);
  const ChosenRows chosen = choose_rows(*store, spec.schema, pool);
  const std::array<Index, 3> clicks = count_clicks(*store, spec.schema, chosen);
  Names unchecked = recipe.known_before;
  unchecked.insert(unchecked.end(), {columns.user, columns.of_item[0].name, columns.label, recipe.weight});
  for (const std::string& doubt : require_no_giveaway(spec.schema, unchecked, *store, chosen)) log_warning("{}", doubt);
  warn_of_repeats(*store, spec.schema, pool);
  const auto rows = std::make_shared<RowsOfLog>(
      RowsOfLog(options.files.events, store, spec.schema, {}, chosen.lines, chosen.by_time, chosen.is_drawn, pool));
  if (options.is_given("--split")) warn_of_training_on_the_future(chosen);
  const RowFile file = file_for(*rows, columns);
  Publication publication(folder);
  std::array<Index, 3> counts{};
  for (const Split split : kSplits) {
    counts[split] = chosen.starts[split + 1] - chosen.starts[split];
    file.write(records_of(rows, chosen.starts[split], chosen.starts[split + 1]), publication.add(names[split]),
               "jsonl");
    summary += fmt::format("  {:<12}{:>11} rows, {} of them clicks\n", names[split], counts[split], clicks[split]);
  }
  write_file(publication.add("config.json"),
             config_for_prepared(recipe, columns, counts, period.since.has_value(), model ? &*model : nullptr));
  publication.commit();
  const EventTable& log = store->log(kMainLog);
  return summary + fmt::format("  from {} to {}\n  {}\n{}next\n  din_train --config {}\n", time_text(log.time(0)),
                               time_text(log.time(log.size() - 1)), chosen.split, describe_gaps(*rows),
                               (folder / "config.json").string());
}

}  // namespace din
