#include "data/events/table.h"

#include <cmath>

#include "core/log.h"
#include "data/rows/forest_input.h"
#include "data/rows/padding.h"

namespace din {

namespace {

/// Each id ends with kEventSeparator, so that a list of one missing id differs from an empty list. That has a text
/// without any separator, and a missing list has none.
std::string text_of_list(Record& record, std::size_t cell, const std::string& padding) {
  const Cell whole = record.cells[cell];
  if (whole.is_null() || (!whole.is_list() && record.is_null_text(whole.text()))) return "";
  Cells storage;
  std::string text;
  for (const Cell item : without_padding(record, cell, record.items(cell, whole, storage), padding))
    text.append(id_of_cell(record, cell, Cell(record.text(cell, item)))) += kEventSeparator;
  return text.empty() ? "[]" : text;
}

std::string text_as_written(const Record& record, Cell cell) {
  if (!cell.is_list()) return std::string(cell.text());
  std::string text;
  for (const Cell& item : cell.items())
    text += (&item == cell.items().data() ? "" : record.syntax().list_separator) + text_as_written(record, item);
  return text;
}

void store_vector(Record& record, std::size_t cell, Index width, std::uint32_t* words) {
  Cells storage;
  const std::span<const Cell> items = record.items(cell, record.cells[cell], storage);
  if (!items.empty() && std::ssize(items) != width) {
    record.refuse(fmt::format("{} has {} numbers, and its width is {}", record.name(cell), items.size(), width),
                  "Give every row a vector of that width, or an empty cell.");
  }
  for (Index at = 0; at < width; ++at)
    words[at] = std::bit_cast<std::uint32_t>(items.empty() ? NAN : static_cast<float>(record.number(cell, items[at])));
}

float checked_number(const Record& record, std::size_t cell, StoredColumn::Kind kind) {
  if (kind == StoredColumn::kFlag) return record.label(cell, true);
  const double number = record.number(cell, record.cells[cell]);
  if (kind == StoredColumn::kAmount && number < 0) {
    record.refuse(fmt::format("{} is {}, and must be 0 or more", record.name(cell), number),
                  "Leave the cell empty where the value is unknown.");
  }
  return static_cast<float>(number);
}

}  // namespace

Index offset_of(const std::vector<StoredColumn>& columns, const StoredColumn& column) {
  Index offset = 0;
  for (const StoredColumn& other : columns) {
    const bool is_checked_number = other.kind == StoredColumn::kFlag || other.kind == StoredColumn::kAmount;
    const bool serves = other.kind == column.kind || (column.kind == StoredColumn::kNumber && is_checked_number);
    if (other.name == column.name && other.width == column.width && serves) return offset;
    offset += other.width;
  }
  throw std::logic_error("the column " + column.name + " was not read");
}

Index width_of(const std::vector<StoredColumn>& columns) {
  Index width = 0;
  for (const StoredColumn& column : columns) width += column.width;
  return width;
}

std::vector<std::uint32_t> blank_line(const std::vector<StoredColumn>& columns) {
  std::vector<std::uint32_t> line(EventTable::kFirstColumn);
  for (const StoredColumn& column : columns) {
    // Two of the second kind of word are a NaN too.
    const std::uint32_t missing = column.kind == StoredColumn::kDouble ? UINT32_MAX : std::bit_cast<std::uint32_t>(NAN);
    line.insert(line.end(), column.width, column.has_codes() ? 0 : missing);
  }
  return line;
}

bool is_copy_of(const std::uint32_t* original, const std::uint32_t* line, const EventTable& table) {
  if (!std::equal(line, line + EventTable::kFirstColumn, original)) return false;
  Index word = EventTable::kFirstColumn;
  for (const StoredColumn& column : table.columns) {
    const bool is_missing = column.is_key()                        ? line[word] == 0 || original[word] == 0
                            : column.has_codes()                   ? line[word] == 0
                            : column.kind == StoredColumn::kTime   ? std::equal(line, line + 2, line + word)
                            : column.kind == StoredColumn::kDouble ? std::isnan(double_in(line + word))
                                                                   : std::isnan(number_in(line[word]));
    if (!is_missing && !std::equal(line + word, line + word + column.width, original + word)) return false;
    word += column.width;
  }
  return true;
}

void take_keys_of_copy(std::uint32_t* original, const std::uint32_t* line, const EventTable& table) {
  Index word = EventTable::kFirstColumn;
  for (const StoredColumn& column : table.columns) {
    if (column.is_key() && original[word] == 0) std::copy_n(line + word, column.width, original + word);
    word += column.width;
  }
}

void want_columns(const std::vector<StoredColumn>& columns, std::vector<WantedColumn>& wanted) {
  for (const StoredColumn& column : columns) {
    WantedColumn& own = wanted.emplace_back(WantedColumn{column.name, column.is_required});
    own.may_come_and_go = column.is_key();
    if (column.kind > StoredColumn::kDouble) continue;
    own.holds_numbers = !column.has_codes() && column.kind != StoredColumn::kFlag;
    own.widens_floats = column.kind == StoredColumn::kDouble;
    if (!column.has_codes()) own.depth_of_typed_numbers = column.kind == StoredColumn::kVector ? 1 : 0;
  }
}

void store_cell(Record& record, std::size_t cell, const StoredColumn& column, Vocabulary& dictionary,
                std::uint32_t* words) {
  if (column.check) column.check(record, cell);
  if (column.kind == StoredColumn::kId) {
    *words = dictionary.code_of(id_of_cell(record, cell, record.cells[cell]));
  } else if (column.kind == StoredColumn::kList) {
    *words = dictionary.code_of(text_of_list(record, cell, column.padding));
  } else if (column.kind == StoredColumn::kText) {
    *words = dictionary.code_of(text_as_written(record, record.cells[cell]));
  } else if (column.kind == StoredColumn::kVector) {
    store_vector(record, cell, column.width, words);
  } else if (column.is_key()) {
    const std::string_view id = id_of_cell(record, cell, record.cells[cell]);
    const std::uint64_t hash = id.empty() || is_anonymous(id) ? 0 : stable_hash(id) | 1;
    std::memcpy(words, &hash, sizeof hash);
  } else if (column.kind == StoredColumn::kDouble) {
    const double number = flag_or_number(record, cell, record.cells[cell]);
    std::memcpy(words, &number, sizeof number);
  } else {
    *words = std::bit_cast<std::uint32_t>(checked_number(record, cell, column.kind));
  }
}

}  // namespace din
