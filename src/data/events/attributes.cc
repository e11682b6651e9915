#include "data/events/attributes.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "io/npy.h"

namespace din {

namespace {

void copy_matrix(const AttributeFile& file, const StoredColumn& column, const Vocabulary& keys, AttributeTable& table) {
  const NpyMatrix matrix(file.vectors);
  if (matrix.rows() != table.count || matrix.width() != column.width) {
    throw InputError(fmt::format(
        "{}: it has {} rows of {} numbers, but {} has {} items, and the feature's width is {}.\n  Give each item a "
        "row, in the catalogue's order.",
        file.vectors.string(), matrix.rows(), matrix.width(), file.path.string(), table.count, column.width));
  }
  const Index offset = offset_of(file.columns, column);
  for (Index code = 1; code <= table.count; ++code) {
    for (Index at = 0; at < column.width; ++at) {
      const float value = matrix.at(code - 1, at);
      if (std::isinf(value))
        throw InputError(fmt::format("{}: the vector of {} is infinite.\n  Write NaN for what is unknown.",
                                     file.vectors.string(), quote(keys.id(code))));
      table.words[code * table.width + offset + at] = std::bit_cast<std::uint32_t>(value);
    }
  }
}

/// The vectors of items that the catalogue lacks are left out.
void read_vector_column(const AttributeFile& file, const StoredColumn& column, const Vocabulary& keys,
                        AttributeTable& table) {
  std::vector<WantedColumn> wanted{{file.key}};
  want_columns({{file.vector_column, column.kind, column.width}}, wanted);
  const Index offset = offset_of(file.columns, column);
  Vocabulary unused;
  for_records(*open_records(file.vectors, {.usual_format = "csv", .ids = file.read.ids}, wanted), [&](Record& record) {
    if (const Index code = keys.find(id_of_cell(record, 0, record.cells[0])); code > 0)
      store_cell(record, 1, column, unused, &table.words[code * table.width + offset]);
  });
}

}  // namespace

void AttributeTable::add_version(std::uint32_t code, Time since, std::span<const std::uint32_t> row) {
  count = std::max<Index>(count, code);
  versions.resize(count + 1);
  std::vector<Version>& own = versions[code];
  own.insert(std::ranges::upper_bound(own, since, {}, &Version::since), {since, static_cast<std::uint32_t>(rows++)});
  words.insert(words.end(), row.begin(), row.end());
  changes.emplace(since, code);
}

void AttributeTable::erase(std::uint32_t code) {
  if (code < versions.size()) versions[code].clear();
  if (code <= count_in_file) std::copy_n(words.begin(), width, words.begin() + code * width);
}

AttributeTable read_attributes(const AttributeFile& file, const LogSpec& spec, Vocabulary& keys,
                               ColumnDictionaries& all_dictionaries, Tally& dropped) {
  AttributeTable table{width_of(file.columns)};
  if (file.path.empty()) return table;
  const std::vector<std::uint32_t> blank = blank_line(file.columns);
  table.words.assign(blank.begin() + EventTable::kFirstColumn, blank.end());
  std::vector<WantedColumn> wanted{{file.key}};
  want_columns(file.columns, wanted);
  for (WantedColumn& column : wanted) column.required &= column.name != kVectorColumn;
  std::vector<Vocabulary*> dictionaries;
  for (const StoredColumn& column : file.columns) dictionaries.push_back(&all_dictionaries[{column.name, column.kind}]);
  std::vector<std::uint32_t> row(table.width);
  table.is_in_time = !file.time.empty();
  if (table.is_in_time) wanted.push_back({file.time});
  EventLines times(spec.time_format);
  std::map<std::pair<Index, Time>, std::vector<std::uint32_t>> versions;
  for_records(*open_records(file.path, file.read, wanted), [&](Record& record) {
    const Time since = table.is_in_time ? times.time(record, wanted.size() - 1).value_or(-kEndOfTime) : -kEndOfTime;
    if (since >= spec.period.as_of.value_or(kEndOfTime)) return;
    const Index code = keys.code_of(id_of_cell(record, 0, record.cells[0]));
    if (code == 0) {
      ++dropped[fmt::format("rows of {} without an id were dropped", file.path.filename().string())];
      return;
    }
    std::uint32_t* words = row.data();
    for (std::size_t at = 0; at < file.columns.size(); words += file.columns[at++].width)
      store_cell(record, 1 + at, file.columns[at], *dictionaries[at], words);
    if (code > table.count) {
      table.count = table.count_in_file = code;
      table.words.insert(table.words.end(), table.is_in_time ? blank.end() - table.width : row.cbegin(),
                         table.is_in_time ? blank.end() : row.cend());
      ++table.rows;
    }
    const std::uint32_t* known = table.is_in_time ? versions.try_emplace({code, since}, row).first->second.data()
                                                  : table.words.data() + code * table.width;
    if (!std::equal(row.begin(), row.end(), known)) refuse_second_row(record, keys.id(code));
  });
  times.times().require_unambiguous(file.path.string(), file.time);
  if (table.count == 0) refuse_file_without_rows(file.path.string());
  for (const StoredColumn& column : file.columns) {
    if (column.name != kVectorColumn) continue;
    (file.vector_column.empty() ? copy_matrix : read_vector_column)(file, column, keys, table);
    const Index offset = offset_of(file.columns, column);
    for (auto& [key, words] : versions)
      std::copy_n(&table.words[key.first * table.width + offset], column.width, &words[offset]);
  }
  for (const auto& [key, words] : versions) table.add_version(static_cast<std::uint32_t>(key.first), key.second, words);
  return table;
}

}  // namespace din
