#include "formats/source.h"

#include <glob.h>

#include <algorithm>

#include "core/log.h"
#include "formats/readers.h"

namespace din {
namespace {

namespace fs = std::filesystem;

void add_parts(const Path& path, std::vector<Path>& parts) {
  if (!fs::is_directory(path)) return parts.push_back(path);
  std::error_code error;
  const fs::directory_iterator entries(path, error);
  if (error) throw InputError(fmt::format("{}: cannot read: {}.", path.string(), error.message()));
  for (const Path& entry : std::vector<Path>(entries, {})) {
    if (entry.filename().string().find_first_of("._") != 0) add_parts(entry, parts);
  }
}

std::string format_of(const Path& given, const std::string& usual) {
  Path path = lower_case(given.filename().string());
  if (path.extension() == ".gz" || path.extension() == ".zst") path = path.stem();
  for (const std::string& format : kFileFormats) {
    if (path.extension() == "." + format) return format;
  }
  return path.extension() == ".json" && usual != "dien" ? "jsonl" : usual;
}

std::string common_format(const std::vector<Path>& parts, const std::string& usual) {
  std::string format = format_of(parts[0], usual);
  for (const Path& part : parts) {
    if (format_of(part, usual) == format) continue;
    throw InputError(
        fmt::format("{}: its name says {}, but that of {} says {}.\n  Parts must have one format. Name them by a glob, "
                    "such as 'part-*'.",
                    part.string(), format_of(part, usual), parts[0].string(), format));
  }
  return format;
}

/// Each part has a header of its own, and is opened when the one before has ended.
class Parts : public RecordSource {
 public:
  Parts(const Path& path, ReadOptions options, std::vector<WantedColumn> columns)
      : RecordSource(path == "-" ? "standard input" : path.string()),
        parts_(list_parts(path)),
        options_(std::move(options)),
        columns_(std::move(columns)) {
    if (parts_.empty()) {
      throw InputError(fmt::format(
          "{}: {}.", name_, fs::exists(path) ? "the folder has no parts" : "cannot read: No such file or directory"));
    }
    if (options_.format.empty()) options_.format = common_format(parts_, options_.usual_format);
    while (header_.names.empty() && open_next()) header_ = part_->header();
    for (std::size_t column = 0; column < columns_.size(); ++column) columns_[column].required |= header_.has(column);
  }

  std::unique_ptr<RecordBlock> next() override {
    do {
      if (std::unique_ptr<RecordBlock> block = part_->next()) return block;
    } while (open_next());
    return nullptr;
  }

 private:
  bool open_next() {
    if (opened_ == parts_.size()) return false;
    const Path& path = parts_[opened_++];
    if (options_.format == "parquet") {
      part_ = open_parquet(path, {path == "-" ? name_ : path.string(), columns_, options_.list_separator});
      return true;
    }
    std::unique_ptr<TextSource> text = open_text(path, options_.encoding);
    FileSyntax syntax{text->name(), columns_, options_.list_separator};
    const auto open = options_.format == "csv" ? open_csv : options_.format == "jsonl" ? open_json_lines : open_dien;
    part_ = open(std::move(text), std::move(syntax));
    return true;
  }

  std::vector<Path> parts_;
  ReadOptions options_;
  std::vector<WantedColumn> columns_;
  std::size_t opened_ = 0;
  std::unique_ptr<RecordSource> part_;
};

}  // namespace

std::vector<Path> list_parts(const Path& path) {
  if (path == "-") return {path};
  std::vector<Path> parts;
  if (fs::exists(path)) {
    add_parts(path, parts);
  } else {
    glob_t found{};
    glob(path.c_str(), 0, nullptr, &found);
    const std::vector<Path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    for (const Path& match : matches) {
      if (!match.filename().string().starts_with('_')) add_parts(match, parts);
    }
  }
  std::sort(parts.begin(), parts.end());
  return parts;
}

std::unique_ptr<RecordSource> open_records(const Path& path, const ReadOptions& options,
                                           std::vector<WantedColumn> columns) {
  if (!options.format.empty() &&
      std::find(kFileFormats.begin(), kFileFormats.end(), options.format) == kFileFormats.end()) {
    throw InputError(fmt::format("{}: unknown format {}.{}", path.string(), quote(options.format),
                                 suggest(options.format, kFileFormats)));
  }
  return std::make_unique<Parts>(path, options, std::move(columns));
}

void refuse_file_without_rows(const std::string& name) {
  throw InputError(fmt::format("{}: the file has no rows.\n  Check the step that wrote it.", name));
}

}  // namespace din
