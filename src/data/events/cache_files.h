// The rules that a log's cached events and its cached counters share.
#pragma once

#include <functional>

#include "data/events/spec.h"

namespace din {

/// Returns whether the log consists of regular files, and is large or the config asks for a cache.
bool is_to_be_cached(const LogFile& file, const CacheSpec& cache);

/// Calls `store`. If that throws RunError and the config has not asked for a cache, it only warns of the `consequence`.
void try_to_store(const CacheSpec& cache, std::string_view consequence, const std::function<void()>& store);

/// A file's time of modification is that of its last use.
void note_use_of_cache_file(const Path& path);

/// Of the files with that prefix, removes those that no run has used for 30 days, and all but the `most` last used.
void remove_old_cache_files(const Path& folder, std::string_view prefix, std::size_t most = SIZE_MAX);

}  // namespace din
