#include "data/events/posted_items.h"

#include <set>

#include "core/log.h"
#include "data/formats/journal_parts.h"
#include "io/checksum.h"
#include "io/text.h"

namespace din {
namespace {

constexpr std::string_view kNoRow = "none";

/// Any other fingerprint is "row", and then " NAME=VALUE" for each column, both as hashes of so many digits.
constexpr std::string_view kSomeRow = "row";
constexpr std::size_t kHashDigits = 8;
constexpr std::size_t kColumnBytes = 2 * kHashDigits + 2;

/// Columns that only one of the two has do not count, since another model may read other ones.
bool has_row_changed(std::string_view then, std::string_view now) {
  if (then == kNoRow || now == kNoRow) return then != now;
  for (std::size_t at = kSomeRow.size(); at + kColumnBytes <= then.size(); at += kColumnBytes) {
    const std::string_view column = then.substr(at, kColumnBytes);
    if (now.find(column.substr(0, kHashDigits + 2)) != now.npos && now.find(column) == now.npos) return true;
  }
  return false;
}

/// Without a catalogue, an item is only its id.
AttributeFile layout_of_items(const LogSpec& spec) {
  if (!spec.items.path.empty()) return spec.items;
  const LogFile& log = spec.logs[kMainLog];
  return {.read = {.ids = log.read.ids}, .key = log.keys[EventLines::kItem]};
}

}  // namespace

std::string PostedItems::fingerprint_of(std::string_view item) const {
  const AttributeFile& file = store_.spec().items;
  const AttributeTable& table = store_.item_attributes();
  const Index code = store_.items().find(item);
  if (code == 0 || code > table.count_in_file) return std::string(kNoRow);
  std::string fingerprint(kSomeRow);
  for (const StoredColumn& column : file.columns) {
    if (column.name == kVectorColumn) continue;  // It comes from another file.
    std::string value;
    for (Index element = 0; element < column.width; ++element) {
      const WordReader reader = store_.reader({ValueSource::kItemAttribute, column, element}, store_.log(kMainLog));
      const std::uint32_t word = table.words[code * table.width + reader.offset];
      if (!column.has_codes()) value += fmt::format("{} ", number_in(word));
      if (column.has_codes() && word > 0) value += reader.dictionary->id(word);
    }
    const std::string name = fmt::format("{} {}", column.name, static_cast<int>(column.kind));
    fingerprint += fmt::format(" {}={}", checksum(name).substr(0, kHashDigits), checksum(value).substr(0, kHashDigits));
  }
  return fingerprint;
}

AttributeRows PostedItems::admit(const std::string& name, std::string& lines, Time usual_time) const {
  const AttributeFile file = layout_of_items(store_.spec());
  std::map<Index, std::string> by_line;  // A line that the catalogue's filter drops has none.
  EventLines times(store_.spec().time_format);
  const std::vector<WantedColumn> wanted{{file.key}, {file.time.empty() ? kNoColumn : file.time, false}};
  for_records(*json_lines_opener(name, lines, file.read)(wanted), [&](Record& record) {
    by_line[record.line()] =
        fmt::format(R"(,"{}":"{}","{}":"{}")", kFingerprintKey, fingerprint_of(id_of_cell(record, 0, record.cells[0])),
                    kSinceKey, time_text(times.time(record, 1).value_or(usual_time)));
  });
  const TextBlock posted{std::exchange(lines, {})};
  for_lines(posted, [&](std::string_view line, Index number) {
    lines += fmt::format("{}{}}}\n", line.substr(0, line.size() - 1), by_line[number]);
  });
  return replay(name, lines, 0);
}

AttributeRows PostedItems::replay(const std::string& name, std::string lines, Index first_line) const {
  const AttributeFile file = layout_of_items(store_.spec());
  const OpenRecords open = json_lines_opener(name, std::move(lines), file.read, first_line);
  AttributeRows rows = parse_attribute_rows(file, open);
  const std::vector<std::uint32_t> all = std::exchange(rows.words, {});
  rows.times.clear();
  const Index width = 1 + width_of(file.columns);
  auto row = all.begin();
  EventLines times("");
  for_records(*open({{file.key}, {kFingerprintKey, false}, {kSinceKey, false}}), [&](Record& record) {
    const std::string_view then = record.text(1, record.cells[1]);
    const Time since = times.time(record, 2).value_or(-kEndOfTime);
    const bool is_outdated = !then.empty() && file.time.empty() &&
                             has_row_changed(then, fingerprint_of(id_of_cell(record, 0, record.cells[0])));
    if (!is_outdated && since < store_.spec().period.as_of.value_or(kEndOfTime)) {
      rows.words.insert(rows.words.end(), row, row + width);
      rows.times.push_back(since);
    }
    row += width;
  });
  return rows;
}

std::vector<Path> files_of_posted_items(const LogFile& log) {
  namespace fs = std::filesystem;
  std::set<Path> folders;
  for (const std::string& input : split_inputs(log.path)) {
    folders.insert(input);
    std::error_code no_folder;
    for (const Path& entry : fs::directory_iterator(input, no_folder)) folders.insert(entry);
  }
  for (const Path& part : list_parts(log.path)) {
    if (journal_part_number(part) > 0 && part != log.path) folders.insert(part.parent_path());
  }
  std::set<Path> files;
  for (const Path& folder : folders) {
    std::error_code absent;
    if (fs::is_regular_file(folder / PostedItems::kFile, absent) &&
        !fs::equivalent(folder, log.read.skipped_journal, absent))
      files.insert(fs::canonical(folder) / PostedItems::kFile);
  }
  return {files.begin(), files.end()};
}

}  // namespace din
