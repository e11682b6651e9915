#include "data/events/cache_files.h"

#include <algorithm>

#include "core/log.h"
#include "data/rows/cache.h"

namespace din {

bool is_to_be_cached(const LogFile& file, const CacheSpec& cache) {
  const std::vector<Path> parts = list_parts(file.path, file.read.skipped_journal);
  std::uintmax_t bytes = 0;
  const auto is_regular = [&](const Path& part) { return describe_file_state(part, bytes).has_value(); };
  if (parts.empty() || !std::all_of(parts.begin(), parts.end(), is_regular)) return false;
  return cache.use == CacheSpec::kAlways || (cache.use == CacheSpec::kIfLarge && bytes >= Cache::kLargeBytes);
}

void try_to_store(const CacheSpec& cache, std::string_view consequence, const std::function<void()>& store) {
  try {
    store();
  } catch (const RunError& error) {
    if (cache.use == CacheSpec::kAlways) throw;
    const std::string_view message = error.what();
    log_warning("{}.\n  {}\n  Name another folder in data.cache, or set it to false.", consequence,
                message.substr(0, message.find('\n')));
  }
}

// A file that is another user's, or that another run has just removed, is no fault here or below.
void note_use_of_cache_file(const Path& path) {
  std::error_code ignored;
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
}

void remove_old_cache_files(const Path& folder, std::string_view prefix, std::size_t most) {
  namespace fs = std::filesystem;
  constexpr std::size_t kDigits = 16;
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, Path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix) || name.size() != prefix.size() + kDigits) continue;
    if (const fs::file_time_type used = entry.last_write_time(error); !error) files.emplace_back(used, entry.path());
  }
  std::sort(files.rbegin(), files.rend());
  const fs::file_time_type oldest = fs::file_time_type::clock::now() - std::chrono::hours(30 * 24);
  for (std::size_t at = 0; at < files.size(); ++at) {
    if (at >= most || files[at].first < oldest) fs::remove(files[at].second, error);
  }
}

}  // namespace din
