#include "score/log_input.h"

#include "core/log.h"
#include "data/events/scoring_rows.h"
#include "data/formats/readers.h"

namespace din {

namespace {

void apply_flags(const TableFlags& flags, const std::string& prefix, ReadOptions& options) {
  ReadOptions given{.setting_prefix = prefix};
  flags.apply_to(given);
  for (const ColumnSetting& derived : given.derived)
    std::erase_if(options.derived,
                  [&](const ColumnSetting& own) { return names_one_column(own.column, derived.column); });
  options.setting_prefix = prefix;
  flags.apply_to(options);
}

/// The layout of the CSV file that a model was trained on says nothing about a Parquet file.
void forget_csv_layout(const Path& path, ReadOptions& options) {
  if (path.extension() != ".parquet") return;
  options.format.clear();
  options.columns.clear();
  options.separator.clear();
  options.quotes = Quotes::kDouble;
}

void replace_path(const std::string& given, const std::string& flag, const Config& model, Path& path) {
  if (path.empty() != given.empty()) {
    throw InputError(fmt::format("{}: the model was trained {} {}.\n  {}", model.file,
                                 path.empty() ? "without" : "with", flag,
                                 path.empty() ? "Leave that flag out." : "Give that flag here too."));
  }
  path = given;
}

template <class Described>
void replace_file(const FlaggedFile& given, const std::string& flag, const Config& model, Described& file) {
  replace_path(given.path, flag, model, file.path);
  forget_csv_layout(file.path, file.read);
  apply_flags(given.flags, flag + "-", file.read);
}

}  // namespace

void take_saved_log(const Path& model, LogScoring& log) {
  if (!std::filesystem::exists(model / "estimator.json") || !std::filesystem::is_directory(model / "log/events"))
    return;
  for (const Path& entry : std::filesystem::directory_iterator(model / "log")) {
    const std::string name = entry.filename().string();
    for (const auto& [input, path] : {std::pair("items", &log.items.path),
                                      {"users", &log.users.path},
                                      {"earlier", &log.earlier.path},
                                      {"item_vectors", &log.item_vectors}}) {
      if (path->empty() && name.substr(0, name.find('.')) == input) *path = entry.string();
    }
  }
  if (!log.events.empty()) return;
  Names inputs;
  for (const Path& holder : std::filesystem::directory_iterator(model / "log/events")) {
    for (const Path& input : std::filesystem::directory_iterator(holder)) inputs.push_back(input.string());
  }
  std::ranges::sort(inputs);
  log.events = join_inputs(inputs);
}

void check_log_flags(const std::string& input, const LogScoring& log, bool recommends) {
  if (input.empty() == log.events.empty())
    throw InputError(
        "either --input or --events is required.\n  --input names rows, and --events a log to make them from.");
  if (!log.events.empty() &&
      std::ranges::count(std::array{!log.since.empty(), !log.pairs.path.empty(), recommends}, true) != 1)
    throw InputError(
        "--events needs either --since or --pairs, or else din_score's --top.\n  The first scores the log's own "
        "events, the second another file's rows, and the third the catalogue.");
  for (const auto& [flag, value] :
       {std::pair("--since", &log.since), {"--as-of", &log.as_of}, {"--item-vectors", &log.item_vectors}}) {
    if (log.events.empty() && !value->empty()) throw InputError(fmt::format("{} needs --events.", flag));
  }
  for (const auto& [flag, file] : {std::pair("--items", &log.items),
                                   {"--users", &log.users},
                                   {"--earlier", &log.earlier},
                                   {"--pairs", &log.pairs}}) {
    if (log.events.empty() && !file->path.empty()) throw InputError(fmt::format("{} needs --events.", flag));
    file->flags.require_file(file->path, flag, std::string(flag) + "-");
  }
}

LogSpec log_spec_for(const LogScoring& log, const ReadOptions& read, const TableFlags& flags, const Config& model) {
  if (!model.log) {
    throw InputError(
        fmt::format("{}: this model was trained on prepared rows, and not from a log.\n  Give it rows with --input. "
                    "din_prepare --recipe writes them, if it wrote those of the training.",
                    model.file));
  }
  LogSpec spec = *model.log;
  spec.period = {.as_of = time_of_flag("--as-of", log.as_of, spec.time_format)};
  spec.cache.keeps = false;
  if (!std::filesystem::is_directory(spec.cache.folder)) spec.cache.folder = ".";  // The model comes from another host.
  LogFile& events = spec.logs[kMainLog];
  events.path = log.events;
  forget_csv_layout(events.path, events.read);
  if (!read.format.empty()) events.read.format = read.format;
  if (read.encoding != ReadOptions().encoding) events.read.encoding = read.encoding;
  apply_flags(flags, "--", events.read);
  replace_file(log.items, "--items", model, spec.items);
  replace_path(log.item_vectors, "--item-vectors", model, spec.items.vectors);
  replace_file(log.users, "--users", model, spec.users);
  replace_file(log.earlier, "--earlier", model, spec.logs[kEarlierLog]);

  return spec;
}

ReadOptions options_for_requests(const LogSpec& spec, const TableFlags& flags, const std::string& prefix) {
  const ReadOptions& of_events = spec.logs[kMainLog].read;
  ReadOptions options{.encoding = of_events.encoding,
                      .list_separator = of_events.list_separator,
                      .usual_format = "csv",
                      .lists = of_events.lists,
                      .derived = of_events.derived,
                      .nulls = of_events.nulls,
                      .ids = of_events.ids,
                      .keeps_empty_rows = true};
  options.mark_derived_as_inherited();
  apply_flags(flags, prefix, options);
  return options;
}

OpenRecords requests_opener(const LogSpec& spec, const FlaggedFile& file, const std::string& flag) {
  if (file.path.empty()) return nullptr;
  return [path = file.path, read = options_for_requests(spec, file.flags, flag + "-")](
             const std::vector<WantedColumn>& columns) { return open_records(path, read, columns); };
}

OpenRecords log_opener(const LogScoring& log, const ReadOptions& read, const TableFlags& flags, const Names& kept,
                       const Config& model, ThreadPool& pool) {
  LogSpec spec = log_spec_for(log, read, flags, model);
  RowsToScore rows{time_of_flag("--since", log.since, spec.time_format),
                   {log.pairs.path, options_for_requests(spec, log.pairs.flags, "--pairs-"), spec.logs[kMainLog].keys},
                   kept};
  return open_log_rows(std::move(spec), model.schema, std::move(rows), pool);
}

}  // namespace din
