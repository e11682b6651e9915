#include "config/recipe/column_profile.h"

#include <fmt/format.h>

#include <cmath>

#include "data/formats/numbers.h"

namespace din {
namespace {

/// A range such as (0,10] or [100,1k) is one id, whatever the list separator.
bool is_range(std::string_view text) {
  return (text.starts_with('[') && !text.ends_with(']')) ||
         (text.starts_with('(') && (text.ends_with(']') || text.ends_with(')')) &&
          std::count(text.begin(), text.end(), ',') == 1);
}

bool is_amount(std::string_view text) {
  for (const std::string_view sign : {"$", "€", "£", "¥", "%"}) {
    if (!text.starts_with(sign) && !text.ends_with(sign)) continue;
    const std::string_view digits = text.substr(text.starts_with(sign) ? sign.size() : 0, text.size() - sign.size());
    return !digits.empty() && digits.find_first_not_of("0123456789., ") == digits.npos;
  }
  return false;
}

/// Reads the columns together. If that fails it halves them, until each fault is pinned on its column.
void profile_columns(const std::string& path, const ReadOptions& options, std::vector<WantedColumn> wanted,
                     std::span<const std::string> columns, FileProfile& file) {
  constexpr Index kBlocks = 4;
  const std::size_t first = wanted.size();
  for (const std::string& column : columns) wanted.push_back({column, true, true});
  std::vector<ColumnProfile> found(columns.size());
  try {
    Index rows = 0;
    const std::unique_ptr<RecordSource> source = open_records(path, options, wanted);
    const auto add = [&](Record& record) {
      ++rows;
      for (std::size_t at = 0; at < found.size(); ++at) found[at].add(record, first + at);
    };
    for_records(*source, add, kBlocks);
    file.rows = rows;
    file.is_whole = source->next() == nullptr;
  } catch (const InputError& error) {
    if (columns.empty()) throw;
    if (columns.size() > 1) {
      wanted.resize(first);
      profile_columns(path, options, wanted, columns.first(columns.size() / 2), file);
      profile_columns(path, options, wanted, columns.subspan(columns.size() / 2), file);
      return;
    }
    const std::string_view message = error.what();
    found[0].unreadable = message.substr(0, message.find('\n'));
  }
  for (std::size_t at = 0; at < found.size(); ++at) file.columns[columns[at]] = std::move(found[at]);
}

}  // namespace

void ColumnProfile::add(Record& record, std::size_t column) {
  const Cell cell = record.cells[column];
  if (cell.is_null() || (!cell.is_list() && record.is_null_text(cell.text()))) return;
  ++cells;
  Cells storage;
  std::span<const Cell> items(&cell, 1);
  if (cell.is_list() || !is_range(cell.text())) items = record.items(column, cell, storage);
  if (cell.is_list() || items.size() != 1 || record.text(column, items[0]) != cell.text()) ++lists;
  for (const Cell item : items) distinct.add(record.text(column, item));
  values += std::ssize(items);
  padding.add(std::ssize(items), [&](Index place) { return record.text(column, items[place]); });
  for (const Cell item : items.size() > 1 ? items : items.first(0)) {
    const ParsedNumber number = parse_number(item.text(), false);
    if (number.fault == ParsedNumber::kNone && number.value != std::floor(number.value)) ++fractions_in_lists;
  }
  if (cell.is_list()) return;
  const std::string_view text = cell.text();
  if (is_amount(text)) ++amounts;
  if (text.starts_with(' ') || text.ends_with(' ')) ++padded;
  const DecimalMark mark = record.syntax().decimal_mark;
  if ((mark == DecimalMark::kUsuallyPoint || mark == DecimalMark::kUnclear) && text.find(',') != text.npos &&
      text.find_first_not_of("0123456789,") == text.npos)
    ++with_commas;
  const ParsedNumber number = parse_number(text, mark);
  if (number.fault != ParsedNumber::kNone) {
    if (without_thousands(text, '.') || without_thousands(text, ',')) ++grouped;
    if (!odd_place.empty()) return;
    odd_cell = text;
    odd_advice = record.syntax().advice_on_marks(text);
    odd_place = fmt::format("{}:{}{}", record.syntax().name, record.syntax().has_lines ? "" : " row ", record.line());
    return;
  }
  ++number_count;
  if (std::isnan(number.value)) {
    ++missing_numbers;
    return;
  }
  if (number.value != std::floor(number.value)) ++fractions;
  if (number.value == 0 || number.value == 1) ++bits[number.value == 1 ? 1 : 0];
}

bool ColumnProfile::is_mostly_numeric() const {
  if (odd_place.empty() || 100 * lists > cells) return false;
  if (number_count - missing_numbers > cells - number_count) return true;
  Index words = 0;
  for (Index code = 1; code <= distinct.size(); ++code)
    words += parse_number(distinct.id(code), false).fault == ParsedNumber::kNotANumber ? 1 : 0;
  return 5 * words <= distinct.size();
}

FileProfile profile_file(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys,
                         const Names& columns) {
  FileProfile file;
  profile_columns(path, options, keys, {}, file);
  if (!columns.empty()) profile_columns(path, options, keys, columns, file);
  return file;
}

}  // namespace din
