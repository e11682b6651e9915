// How a file is to be read.
#pragma once

#include <string>
#include <vector>

#include "data/formats/csv_dialect.h"
#include "data/formats/record.h"

namespace din {

inline const std::vector<std::string> kFileFormats{"dien", "csv", "jsonl", "parquet"};

/// A column's name, and its separator or its expression.
struct ColumnSetting {
  std::string column;
  std::string value;
  bool is_inherited = false;  // It is a model's, and a file that lacks its sources may hold its result.
};

struct ReadOptions {
  std::string format;  // empty: the extension decides
  std::string encoding = "utf-8";
  std::string list_separator = "|";
  std::string usual_format = "dien";  // where the extension does not

  std::vector<std::string> columns;  // of a CSV file that has no header
  std::string separator;             // empty: a comma, a semicolon or a TAB, as the header shows
  Quotes quotes = Quotes::kDouble;
  std::optional<DecimalMark> decimal_mark;  // Without one, a CSV file's first rows show it.
  std::vector<ColumnSetting> lists;         // the columns that have a list separator of their own
  std::string where;
  std::vector<ColumnSetting> derived;
  std::vector<std::string> nulls;  // texts that stand for a missing value

  IdRule ids = IdRule::kByValue;
  std::string only_part;  // Of a folder or a glob, only the part with this path is read.
  std::string
      skipped_journal;  // The parts of the journal in this folder are left out, since their server reads them itself.
  bool keeps_empty_rows = false;  // A line of nothing but separators is a row, unless only such lines follow.
  std::string setting_prefix = "--";

  /// Returns what the user calls a setting here, such as --items-columns or data.columns.
  std::string setting(std::string_view name) const { return setting_prefix + std::string(name); }
  void mark_derived_as_inherited() {
    for (ColumnSetting& column : derived) column.is_inherited = true;
  }
  bool describes_csv() const { return !columns.empty() || !separator.empty() || quotes != Quotes::kDouble; }
};

/// The same settings for one file, as they are typed.
struct TableFlags {
  std::string columns;
  std::string separator;
  std::string quotes;
  std::vector<std::string> lists;
  std::string where;
  std::vector<std::string> derive;
  std::string decimal;

  /// Adds them to `options`, whose `setting_prefix` is in place. Throws InputError.
  void apply_to(ReadOptions& options) const;
  /// Throws InputError if any is given though `path` is empty. `flag` names the file, and theirs start with `prefix`.
  void require_file(const std::string& path, std::string_view flag, std::string_view prefix) const;
};

/// Calls `visit(name, kind, help, member)` for each member of TableFlags.
template <class Visit>
void for_table_flags(const Visit& visit) {
  visit("columns", "A,B,C", "The file has no header, and these are its columns", &TableFlags::columns);
  visit("separator", "TEXT", "What parts the cells, such as :: or \\t", &TableFlags::separator);
  visit("quotes", "HOW", "How a cell escapes a quote: double, backslash or none", &TableFlags::quotes);
  visit("decimal", "MARK", "The decimal mark, point or comma; other marks then group thousands", &TableFlags::decimal);
  visit("list", "COL=SEP", "A list column with a separator of its own", &TableFlags::lists);
  visit("where", "SQL", "Keep the rows for which this SQLite expression holds", &TableFlags::where);
  visit("derive", "NAME=SQL", "Add a column, as in \"click=event = 'click'\"", &TableFlags::derive);
}

/// Returns the syntax of the rows that `options` describe, with those columns.
FileSyntax syntax_of(const std::string& name, std::vector<WantedColumn> columns, const ReadOptions& options);

}  // namespace din
