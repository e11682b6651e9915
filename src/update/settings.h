// What din_update makes of a config.
#pragma once

#include "update/evidence.h"

namespace din {

/// Loads the config, without its own splits. It reads the log up to `as_of` if that is given, and holds its newest
/// tenth out. Throws InputError unless the config names a log with times.
Config config_for_updates(ConfigOptions options, const std::string& as_of);

/// Returns, in words, the first setting that would train another model than `before` did, or nothing. The files' places
/// and the way of computing do not count.
std::string change_of_config(const Config& config, const std::string& before);

/// Returns a saved model's config, changed to read the files that `config` names.
Config with_files_of(const Config& config, Config saved);

/// Returns the series without those of tasks that `config` no longer has.
std::vector<Series> watched_series(std::vector<Series> series, const Config& config);

}  // namespace din
