#include "data/formats/parts.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "data/formats/journal_parts.h"
#include "io/text.h"

namespace din {
namespace {

namespace fs = std::filesystem;

/// It has an invisible word joiner, so that no file's name holds it.
constexpr const char* kInputSeparator = " +\u2060 ";

class PartFinder {
 public:
  /// Links wait until all else has been added, so that a file goes by its own name if it has one here.
  void add(const Path& path) {
    if (fs::is_symlink(path)) return links_.push_back(path);
    add_target(path);
  }

  std::vector<Path> finish() {
    while (!links_.empty()) {
      std::sort(links_.begin(), links_.end());
      for (const Path& link : std::exchange(links_, {})) add_target(link);
    }
    std::sort(parts_.begin(), parts_.end());
    return parts_;
  }

 private:
  void add_target(const Path& path) {
    if (!is_new(path)) return;
    if (!fs::is_directory(path)) return parts_.push_back(path);
    std::error_code error;
    std::vector<Path> entries(fs::directory_iterator(path, error), {});
    if (error) throw InputError(fmt::format("{}: cannot read: {}.", path.string(), error.message()));
    std::sort(entries.begin(), entries.end());
    for (const Path& entry : entries) {
      if (entry.filename().string().find_first_of("._") != 0) add(entry);
    }
  }

  /// Two names of a file in one folder are one part. In two folders they are two, which a disk may have merged.
  bool is_new(const Path& path) {
    std::error_code unresolved;
    const Path real = fs::canonical(path, unresolved);
    struct stat status {};
    return unresolved || stat(real.c_str(), &status) != 0 || seen_.emplace(real.parent_path(), status.st_ino).second;
  }

  std::vector<Path> parts_;
  std::vector<Path> links_;
  std::set<std::pair<Path, ino_t>> seen_;
};

/// Returns whether a match of a glob passes a link where the glob has a wildcard, or further on.
bool passes_a_link(const Path& match, const Path& glob) {
  Path way;
  auto pattern = glob.begin();
  bool has_met_wildcard = false;
  for (const Path& step : match) {
    has_met_wildcard |= pattern == glob.end() || *pattern++ != step;
    if (way /= step; has_met_wildcard && fs::is_symlink(way)) return true;
  }
  return false;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

}  // namespace

std::string join_inputs(const std::vector<std::string>& inputs) {
  return fmt::to_string(fmt::join(inputs, kInputSeparator));
}

std::vector<std::string> split_inputs(const Path& path) { return absl::StrSplit(path.native(), kInputSeparator); }

std::vector<Path> list_parts(const Path& path) {
  if (const std::vector<std::string> inputs = split_inputs(path); inputs.size() > 1) {
    std::vector<Path> parts;
    for (const std::string& input : inputs) std::ranges::copy(list_parts(input), std::back_inserter(parts));
    return parts;
  }
  if (path == "-") return {path};
  PartFinder finder;
  if (fs::exists(path)) {
    finder.add(path);
  } else {
    glob_t found{};
    glob(path.c_str(), 0, nullptr, &found);
    std::vector<Path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    std::stable_partition(matches.begin(), matches.end(),
                          [&](const Path& match) { return !passes_a_link(match, path); });
    for (const Path& match : matches) {
      if (!match.filename().string().starts_with('_')) finder.add(match);
    }
  }
  return finder.finish();
}

bool is_journal_part(const Path& part) {
  return (part.filename().string().starts_with(kJournalPrefix) && part.extension() == ".jsonl") ||
         journal_part_number(part) > 0;
}

std::vector<Path> list_parts(const Path& path, const Path& skipped) {
  std::vector<Path> parts = list_parts(path);
  std::erase_if(parts, [&](const Path& part) {
    std::error_code absent;
    return !skipped.empty() && is_journal_part(part) &&
           fs::equivalent(fs::canonical(part, absent).parent_path(), skipped, absent);
  });
  return parts;
}

std::vector<ColumnSetting> partition_columns(const Path& path, const Path& part) {
  const Path folders = part.parent_path();
  std::vector<ColumnSetting> columns;
  for (auto folder = std::mismatch(folders.begin(), folders.end(), path.begin(), path.end()).first;
       folder != folders.end(); ++folder) {
    const std::string_view name = folder->native();
    const std::size_t equals = name.find('=');
    if (equals == 0 || equals == name.npos) continue;
    const std::string_view value = name.substr(equals + 1);
    columns.push_back(
        {percent_decoded(name.substr(0, equals)), value == "__HIVE_DEFAULT_PARTITION__" ? "" : percent_decoded(value)});
    if (!is_text(columns.back().column + columns.back().value))
      throw InputError(
          fmt::format("{}: the name of one of its folders is not UTF-8 text.\n  Rename the folder.", part.string()));
  }
  return columns;
}

}  // namespace din
