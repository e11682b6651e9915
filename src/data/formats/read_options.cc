#include "data/formats/read_options.h"

#include <algorithm>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// A TAB is hard to type in a shell.
std::string typed_separator(const std::string& text) { return text == "\\t" || text == "tab" ? "\t" : text; }

ColumnSetting split_setting(const std::string& text, const std::string& setting, const char* form) {
  const std::size_t equals = text.find('=');
  if (equals == text.npos || equals + 1 == text.size() || trimmed(text.substr(0, equals)).empty())
    throw InputError(fmt::format("{} is {}, and must have the form {}.", setting, quote(text), form));
  return {std::string(trimmed(std::string_view(text).substr(0, equals))), text.substr(equals + 1)};
}

}  // namespace

void TableFlags::apply_to(ReadOptions& options) const {
  if (!columns.empty()) {
    CsvSplitter splitter({});
    std::string_view text = columns;
    if (splitter.take_row(text) != CsvSplitter::kRow || !text.empty())
      throw InputError(
          fmt::format("{} is {}, and must be names with commas between.", options.setting("columns"), quote(columns)));
    options.columns.clear();
    for (const std::string_view name : splitter.cells()) options.columns.emplace_back(trimmed(name));
  }
  if (separator.find_first_of("\"\r\n") != separator.npos)
    throw InputError(fmt::format("{} must hold neither a quote nor a line end.", options.setting("separator")));
  if (!separator.empty()) options.separator = typed_separator(separator);
  if (!quotes.empty()) {
    const std::vector<std::string> names{"double", "backslash", "none"};
    const auto found = std::find(names.begin(), names.end(), quotes);
    if (found == names.end())
      throw InputError(
          fmt::format("{}: unknown value {}.{}", options.setting("quotes"), quote(quotes), suggest(quotes, names)));
    options.quotes = static_cast<Quotes>(found - names.begin());
  }
  if (!decimal.empty()) {
    if (decimal != "point" && decimal != "comma")
      throw InputError(
          fmt::format("{} is {}, and must be point or comma.", options.setting("decimal"), quote(decimal)));
    options.decimal_mark = decimal == "point" ? DecimalMark::kPoint : DecimalMark::kComma;
  }
  for (const std::string& list : lists) {
    const ColumnSetting setting = split_setting(list, options.setting("list"), "COL=SEP");
    options.lists.push_back({setting.column, typed_separator(setting.value)});
  }
  if (!where.empty()) options.where = where;
  for (const std::string& column : derive)
    options.derived.push_back(split_setting(column, options.setting("derive"), "NAME=SQL"));
}

void TableFlags::require_file(const std::string& path, std::string_view flag, std::string_view prefix) const {
  for_table_flags([&](const char* name, const char*, const char*, auto member) {
    if (path.empty() && !(this->*member).empty()) throw InputError(fmt::format("{}{} needs {}.", prefix, name, flag));
  });
}

FileSyntax syntax_of(const std::string& name, std::vector<WantedColumn> columns, const ReadOptions& options) {
  for (WantedColumn& column : columns) {
    for (const ColumnSetting& list : options.lists) {
      if (names_one_column(list.column, column.name)) column.list_separator = list.value;
    }
  }
  return {.name = name,
          .columns = std::move(columns),
          .list_separator = options.list_separator,
          .nulls = options.nulls,
          .ids = options.ids};
}

}  // namespace din
