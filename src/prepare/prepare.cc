#include "prepare/prepare.h"

#include "core/log.h"
#include "io/drafts.h"
#include "prepare/config.h"
#include "prepare/survey.h"
#include "prepare/writer.h"

namespace din {
namespace {

namespace fs = std::filesystem;

Config config_with_recipe(const Path& given) {
  const Path file = fs::is_regular_file(given)    ? given
                    : fs::exists(given / "model") ? given / "model/config.json"
                                                  : given / "config.json";
  if (fs::exists(file))
    return load_config({.file = file.string(), .is_stored = fs::exists(file.parent_path() / "weights.safetensors")});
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
    for_table_flags([&](const std::string& name, const char*, const char*, auto) {
      if (paths[table].empty() && table != kEvents && options.is_given(flag_prefix(table) + name))
        throw InputError(fmt::format("{}{} needs --{}.", flag_prefix(table), name, kInputTableNames[table]));
    });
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
    if (!options.force)
      throw InputError(
          fmt::format("{}: exists already.\n  Choose another --output, or add --force to replace it.", path.string()));
    for (const std::string& input : {files.events, files.items, files.users, files.history_log, files.requests}) {
      for (const Path& part : list_parts(input)) {
        if (std::error_code absent; fs::equivalent(part, path, absent))
          throw InputError(
              fmt::format("{}: the output would replace this input.\n  Choose another --output.", path.string()));
      }
    }
    // A model's config holds the recipe too.
    if (!looks_prepared(path) || fs::exists(path.parent_path() / "weights.safetensors")) refuse_foreign_path(path);
  }
}

/// Returns nothing if every test row is later than all training rows.
std::string describe_training_on_the_future(const WrittenRows& written) {
  if (written.first_tested >= written.last_trained) return "";
  return fmt::format(
      "training has events later than the test rows, which can flatter the test figures: it ends at {}, and they start "
      "at {}",
      time_text(written.last_trained), time_text(written.first_tested));
}

void require_something_to_train_on(const WrittenRows& written, const Splitter& splitter, const Tally& tally,
                                   const std::string& events) {
  const Index rows = written.rows[kTrain];
  if (written.clicks[kTrain] > 0 && written.clicks[kTrain] < rows) return;
  const std::string cause = rows == 0                     ? "no row is left to train on"
                            : written.clicks[kTrain] == 0 ? "no training row is a click"
                                                          : "every training row is a click";
  throw InputError(
      fmt::format("{}: {}.\n{}  The split: {}.\n  Check the columns' roles and the times, or give a longer log.",
                  events, cause, describe(tally), splitter.describe()));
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
  const std::string left_out = model ? "" : survey_files(options.files, recipe);
  const Columns columns(recipe);

  Tally tally;
  Log log(options.files, recipe, columns, period.as_of.value_or(kEndOfTime), folder, tally);
  std::string summary = "columns\n" + columns.describe(recipe) + left_out + "rows\n";
  if (scores) {
    OutputFile file(folder / names[0]);
    write_requested_rows(log, recipe, columns, options.lists_seen, file, tally);
    file.commit();
    return summary + fmt::format("  {} in {}\n", log.targets(), (folder / names[0]).string()) + describe(tally);
  }

  const Splitter splitter(rule, recipe.seed, period, [&](const auto& visit) {
    log.for_targets([&](Time time, std::uint64_t mark, std::uint32_t, bool) { visit(time, mark); });
  });
  Publication publication(folder);
  std::array files{OutputFile(publication.add(names[kTrain])), OutputFile(publication.add(names[kValid])),
                   OutputFile(publication.add(names[kTest]))};
  const WrittenRows written = write_labelled_rows(log, recipe, columns, splitter, files, tally);
  require_something_to_train_on(written, splitter, tally, options.files.events);
  const std::string future = describe_training_on_the_future(written);
  if (!future.empty() && options.is_given("--split"))
    log_warning("{}.\n  --split time holds out the latest events instead, as serving would meet them.", future);
  const Path config = folder / "config.json";
  for (const Split split : kSplits) {
    files[split].commit();
    summary += fmt::format("  {:<12}{:>11} rows, {} of them clicks\n", names[split], written.rows[split],
                           written.clicks[split]);
  }
  write_file(publication.add("config.json"),
             config_for_prepared(recipe, columns, written.rows, period.since.has_value(), model ? &*model : nullptr));
  publication.commit();
  return summary + fmt::format("  of {} users, from {} to {}\n  {}\n{}next\n  din_train --config {}\n", written.users,
                               time_text(written.first), time_text(written.last),
                               splitter.describe() + (future.empty() ? "" : "\n  " + future), describe(tally),
                               config.string());
}

}  // namespace din
