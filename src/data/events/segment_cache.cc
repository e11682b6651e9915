// A cached segment is one file: its lines, its dictionaries, a manifest in JSON, the manifest's size, and a checksum of
// all before. Its name stands for the part's path and the way of reading it, so a changed part replaces it.
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "core/raw_bytes.h"
#include "data/events/cache_files.h"
#include "data/events/segment.h"
#include "data/formats/journal_parts.h"
#include "data/rows/cache.h"
#include "io/checksum.h"
#include "io/drafts.h"
#include "io/mapping.h"

namespace din {

namespace {

constexpr int kSegmentVersion = 3;
constexpr std::string_view kSegmentFilePrefix = ".din-events-";

Path segment_path(const LogFile& file, const LogSpec& spec, const Path& part) {
  std::string text =
      describe_options(file.read) + fmt::format(" {:?} {} {:?}", spec.time_format, file.has_slates, file.clicked);
  for (const Path& path : {file.path, part})
    text += fmt::format(" {:?}", std::filesystem::weakly_canonical(std::filesystem::absolute(path)).string());
  if (file.is_unordered()) text += fmt::format(" {}", spec.seed);
  for (const std::string& key : file.keys) text += fmt::format(" {:?}", key);
  // Amounts are stored as numbers are, so the events that din_init has read to look for negative ones serve training.
  for (const StoredColumn& column : file.columns) {
    const StoredColumn::Kind kind = column.kind == StoredColumn::kAmount ? StoredColumn::kNumber : column.kind;
    text += fmt::format(" {:?} {} {} {}", column.name, static_cast<int>(kind), column.width, column.is_required);
    if (!column.padding.empty()) text += fmt::format(" padding {:?}", column.padding);
  }
  return spec.cache.folder / (std::string(kSegmentFilePrefix) + checksum(text));
}

void write_segment(const Segment& segment, const std::string& source, const Path& path) {
  make_folder(path.has_parent_path() ? path.parent_path() : ".");
  OutputFile file(path);
  Checksum sum;
  const auto write = [&](std::string_view bytes) {
    file.write(bytes);
    sum.add(bytes);
    return bytes.size();
  };
  nlohmann::json manifest{{"version", kSegmentVersion},
                          {"source", source},
                          {"lines_read", segment.lines_read},
                          {"dropped", segment.dropped},
                          {"absent", segment.absent}};
  std::size_t line_bytes = 0;
  for (const Segment::Chunk& chunk : segment.chunks) line_bytes += write(raw_bytes(chunk.words));
  manifest["line_bytes"] = line_bytes;
  for (const Vocabulary& dictionary : segment.dictionaries)
    manifest["dictionary_bytes"].push_back(write(dictionary.to_text()));
  write(fmt::format("{:16}", write(manifest.dump())));
  file.write(sum.digits());
  file.commit_without_waiting();
}

/// Throws InputError with the reason if the file cannot be used.
Segment map_segment(const Path& path, const Path& part, const std::string& source) {
  constexpr std::size_t kDigits = 16;
  const auto file = std::make_shared<MappedFile>(path);
  std::string_view bytes = raw_bytes(file->bytes());
  if (bytes.size() < 2 * kDigits || !bytes.ends_with(checksum(bytes.substr(0, bytes.size() - kDigits))))
    throw InputError("it is damaged");
  bytes.remove_suffix(kDigits);
  const std::size_t manifest_bytes = std::stoull(std::string(bytes.substr(bytes.size() - kDigits)));
  const auto manifest = nlohmann::json::parse(bytes.substr(bytes.size() - kDigits - manifest_bytes, manifest_bytes));
  if (manifest.at("version") != kSegmentVersion) throw InputError("another version of din wrote it");
  if (manifest.at("source") != source) throw InputError("its source file has changed");

  Segment segment{.lines_read = manifest.at("lines_read"), .owners = {file}};
  manifest.at("dropped").get_to(segment.dropped);
  manifest.at("absent").get_to(segment.absent);
  std::size_t place = manifest.at("line_bytes");
  segment.chunks.push_back({{reinterpret_cast<const std::uint32_t*>(bytes.data()), place / sizeof(std::uint32_t)},
                            journal_part_number(part) > 0});
  for (const std::size_t size : manifest.at("dictionary_bytes")) {
    segment.dictionaries.push_back(Vocabulary::from_text(bytes.substr(place, size), path.string()));
    place += size;
  }
  return segment;
}

void require_no_negative_amount(const Segment& segment, const std::vector<StoredColumn>& columns) {
  const auto width = static_cast<std::size_t>(EventTable(columns).width);
  for (const StoredColumn& column : columns) {
    if (column.kind != StoredColumn::kAmount) continue;
    for (const auto& [words, is_of_journal] : segment.chunks) {
      for (std::size_t at = EventTable::kFirstColumn + offset_of(columns, column); at < words.size(); at += width) {
        if (number_in(words[at]) < 0) throw InputError(fmt::format("{} has a number below 0", column.name));
      }
    }
  }
}

Segment load_part(LogFile file, const LogSpec& spec, const Path& part, ThreadPool& pool) {
  const Path path = segment_path(file, spec, part);
  std::uintmax_t bytes = 0;
  const std::string source = describe_file_state(part, bytes).value_or("");
  try {
    if (std::filesystem::exists(path)) {
      Segment segment = map_segment(path, part, source);
      require_no_negative_amount(segment, file.columns);
      if (spec.cache.keeps) note_use_of_cache_file(path);
      return segment;
    }
  } catch (const InputError& error) {
    log_info("the stored events {} cannot be used: {}", path.string(), error.what());
  }
  log_info("parsing {}", part.string());
  file.read.only_part = part.string();
  Segment segment = parse_segment(file, spec, pool);
  if (spec.cache.keeps) {
    try_to_store(spec.cache, "its events are not stored, so the next run parses them again",
                 [&] { write_segment(segment, source, path); });
  }
  return segment;
}

}  // namespace

std::vector<Segment> load_segments(const LogFile& file, const LogSpec& spec, ThreadPool& pool) {
  const std::vector<Path> parts = list_parts(file.path, file.read.skipped_journal);
  const bool is_cached = is_to_be_cached(file, spec.cache);
  if (spec.cache.use == CacheSpec::kAlways && !parts.empty() && !is_cached)
    log_warning("data.cache has no effect: {} is not a regular file.", file.path.string());
  std::vector<Segment> segments;
  const auto is_stored = [&](const Path& part) { return std::filesystem::exists(segment_path(file, spec, part)); };
  // The cache holds only the events that pass the filter.
  if (!is_cached || file.keeps_filtered || (!spec.cache.keeps && std::none_of(parts.begin(), parts.end(), is_stored))) {
    // Each of several inputs may have a unit of time of its own.
    const bool are_apart =
        split_inputs(file.path).size() > 1 && !parts.empty() &&
        std::ranges::all_of(parts, [](const Path& part) { return std::filesystem::is_regular_file(part); });
    LogFile own = file;
    for (const Path& part : are_apart ? parts : std::vector<Path>(1)) {
      own.read.only_part = part.string();
      segments.push_back(parse_segment(own, spec, pool));
    }
    return segments;
  }
  for (const Path& part : parts) segments.push_back(load_part(file, spec, part, pool));
  return segments;
}

void remove_old_segments(const CacheSpec& cache) { remove_old_cache_files(cache.folder, kSegmentFilePrefix); }

}  // namespace din
