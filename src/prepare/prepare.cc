#include "prepare/prepare.h"

#include "core/log.h"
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
  if (fs::exists(file)) return load_config({file.string(), "", {}});
  throw InputError(
      fmt::format("{}: no such file.\n  --recipe names the model/ folder of a finished run.", file.string()));
}

Recipe choose_recipe(const PrepareOptions& options, const std::optional<Config>& model) {
  const LogFiles& files = options.files;
  Recipe recipe = model ? reuse_recipe(model->recipe, model->file, options.recipe) : options.recipe;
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

void require_free_names(const PrepareOptions& options, const Names& names) {
  const LogFiles& files = options.files;
  if (fs::exists(options.output) && !fs::is_directory(options.output))
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", options.output));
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
  }
}

std::string describe(const Tally& tally) {
  std::string text;
  for (const auto& [what, count] : tally) text += count > 0 ? fmt::format("  {} {}\n", count, what) : "";
  return text;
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
  const Period period{time_of_flag("--since", options.since), time_of_flag("--valid-from", options.valid_from),
                      time_of_flag("--test-from", options.test_from), time_of_flag("--as-of", options.as_of)};
  Splitter::rule_for(recipe, period);
  const bool scores = !options.files.requests.empty();
  const Names names = scores ? Names{"score.jsonl"} : Names{"train.jsonl", "valid.jsonl", "test.jsonl", "config.json"};
  require_free_names(options, names);
  const std::string left_out = model ? "" : survey_files(options.files, recipe);
  const Columns columns(recipe);

  const Path folder = options.output;
  make_folder(folder);
  const Database database(folder);
  Tally tally;
  Log log(options.files, recipe, columns, period.as_of.value_or(kEndOfTime), database, tally);
  std::string summary = "columns\n" + columns.describe(recipe) + left_out + "rows\n";
  if (scores) {
    OutputFile file(folder / names[0]);
    write_requested_rows(log, recipe, columns, database, file, tally);
    file.commit();
    return summary + fmt::format("  {} in {}\n", log.targets(), (folder / names[0]).string()) + describe(tally);
  }

  const Splitter splitter(recipe, period, log);
  std::array files{OutputFile(folder / names[kTrain]), OutputFile(folder / names[kValid]),
                   OutputFile(folder / names[kTest])};
  const WrittenRows written = write_labelled_rows(log, recipe, columns, splitter, files, tally);
  require_something_to_train_on(written, splitter, tally, options.files.events);
  const Path config = folder / "config.json";
  fs::remove(config);  // never an old config beside some new rows
  for (const Split split : kSplits) {
    files[split].commit();
    summary += fmt::format("  {:<12}{:>11} rows, {} of them clicks\n", names[split], written.rows[split],
                           written.clicks[split]);
  }
  write_file(config,
             config_for_prepared(recipe, columns, written.rows, period.since.has_value(), model ? &*model : nullptr));
  return summary + fmt::format("  of {} users, from {} to {}\n  {}\n{}next\n  din_train --config {}\n", written.users,
                               time_text(written.first), time_text(written.last), splitter.describe(), describe(tally),
                               config.string());
}

}  // namespace din
