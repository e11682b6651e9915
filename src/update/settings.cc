#include "update/settings.h"

#include "config/difference.h"
#include "config/document.h"
#include "core/log.h"

namespace din {

Config config_for_updates(ConfigOptions options, const std::string& as_of) {
  const Json given = read_document(options).given;
  if (!given.contains("data") || !given["data"].contains("events"))
    throw InputError(
        fmt::format("{}: there is no \"data.events\", and din_update needs a log to find the new rows in.\n  "
                    "Write a config with din_init. For prepared rows, use din_train with train.warm_start.",
                    options.file));
  options.sets.insert(options.sets.end(), {"data.valid_from=null", "data.test_from=null", "data.as_of=null",
                                           "data.split=time", "train.warm_start=null"});
  Config config = load_config(options);
  LogSpec& log = *config.log;
  if (log.logs[kMainLog].is_unordered())
    throw InputError(
        fmt::format("{}: the log has no times, so no row is newer than another.\n  Name their column in data.time, or "
                    "train anew with din_train.",
                    config.file));
  log.period.as_of = time_of_flag("--as-of", as_of, log.time_format);
  log.period.test_from = kEndOfTime;
  return config;
}

std::string change_of_config(const Config& config, const std::string& before) {
  std::string resolved;
  try {
    // Read again, it has the keys that later releases add.
    resolved = load_config({.file = "the config of the model in service", .text = before, .is_stored = true}).resolved;
  } catch (const InputError&) {
    resolved = before;  // A file that it names may be gone, and the keys show that.
  }
  const std::optional<KeyDifference> found = first_difference(
      config.resolved, resolved, {"*"},
      {"/data/dir", "/data/events*", "/data/*/file", "/data/cache", "/data/known_before/*", "/features/*/forest",
       "/tables/*/placement", "/train/accumulate", "/train/recompute", "/train/precision", "/train/cudnn",
       "/train/checkpoint_steps", "/train/keep_checkpoints", "/train/learn_held_out", "/report/*", "/data/since"});
  return found ? fmt::format("{} is {}, and was {}", found->key, found->ours, found->theirs) : "";
}

Config with_files_of(const Config& config, Config saved) {
  const LogSpec& now = *config.log;
  LogSpec& log = *saved.log;
  for (const auto& [path, ours] : {std::pair(&log.logs[kMainLog].path, &now.logs[kMainLog].path),
                                   {&log.logs[kEarlierLog].path, &now.logs[kEarlierLog].path},
                                   {&log.items.path, &now.items.path},
                                   {&log.items.vectors, &now.items.vectors},
                                   {&log.users.path, &now.users.path}}) {
    if (!path->empty() && !ours->empty()) *path = *ours;
  }
  log.cache = saved.data.cache = config.data.cache;
  return saved;
}

std::vector<Series> watched_series(std::vector<Series> series, const Config& config) {
  const auto is_dropped = [&](const Series& one) {
    return (one.kind == Series::kFlag || one.kind == Series::kNumber) &&
           std::ranges::count(config.schema.tasks, one.column, &Task::label) == 0;
  };
  std::erase_if(series, is_dropped);
  return series;
}

}  // namespace din
