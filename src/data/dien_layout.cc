#include "data/dien_layout.h"

#include <algorithm>

#include "core/log.h"

namespace din {
namespace {

using Cells = RowBuilder::Cells;

constexpr std::size_t kFirstSingle = 1;
constexpr std::size_t kFirstList = 4;
constexpr std::size_t kAllColumns = 8;

std::size_t index_of(const std::string& name, const std::vector<std::string>& names, std::size_t first) {
  return first + (std::find(names.begin(), names.end(), name) - names.begin());
}

void split(std::string_view text, char separator, Cells& cells) {
  cells.clear();
  for (std::size_t end = 0; (end = text.find(separator)) != text.npos; text.remove_prefix(end + 1)) {
    cells.emplace_back(text.data(), end);
  }
  cells.push_back(text);
}

/// An empty cell is an empty list, unless another field shows that the history has one event: then it is one empty id.
void split_fields(const Cells& cells, const std::vector<std::size_t>& columns, std::vector<Cells>& fields) {
  fields.resize(std::max(fields.size(), columns.size()));
  std::size_t longest = 0;
  for (std::size_t field = 0; field < columns.size(); ++field) {
    split(cells[columns[field]], DienLayout::kListSeparator, fields[field]);
    if (!cells[columns[field]].empty()) longest = std::max(longest, fields[field].size());
  }
  for (std::size_t field = 0; field < columns.size(); ++field) {
    if (cells[columns[field]].empty() && longest != 1) fields[field].clear();
  }
}

}  // namespace

const std::vector<std::string>& DienLayout::single_columns() {
  static const std::vector<std::string> kNames{"user", "item", "category"};
  return kNames;
}

const std::vector<std::string>& DienLayout::list_columns() {
  static const std::vector<std::string> kNames{"item_history", "category_history", "item_negatives",
                                               "category_negatives"};
  return kNames;
}

DienLayout::DienLayout(const Schema& schema) {
  if (!schema.group.empty()) group_ = index_of(schema.group, single_columns(), kFirstSingle);
  for (const IdColumn& column : schema.singles())
    singles_.push_back(index_of(column.name, single_columns(), kFirstSingle));
  for (const HistorySpec& history : schema.histories) {
    std::vector<std::size_t>& columns = histories_.emplace_back();
    for (const IdColumn& column : history.lists()) {
      columns.push_back(index_of(column.name, list_columns(), kFirstList));
      if (columns.back() >= least_columns_) least_columns_ = kAllColumns;
    }
  }
}

void DienLayout::check_column_count(std::string_view line, std::size_t count, const RowBuilder& builder) const {
  if (count == least_columns_ || count == kAllColumns) return;
  std::string_view way_out =
      "Separate label, user, item, category, item_history and category_history by TABs, and keep those of empty cells.";
  if (count == 6) way_out = "The config reads item_negatives or category_negatives, the seventh and eighth columns.";
  if (line.find('\r') != line.npos) way_out = "Lines end in a lone CR. Save the file with LF or CRLF line ends.";
  builder.refuse(fmt::format("the line has {} column{}, and the dien layout needs {}", count, count == 1 ? "" : "s",
                             least_columns_ == kAllColumns ? "8" : "6, or 8 with negatives"),
                 way_out);
}

void DienLayout::parse(const TextBlock& block, RowBuilder& builder) const {
  Cells cells;
  Cells singles(singles_.size());
  std::vector<Cells> fields;
  std::string_view rest = block.text;
  for (Index number = block.first_line; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    while (line.ends_with('\r')) line.remove_suffix(1);
    if (line.find_first_not_of(" \t") == line.npos) continue;

    builder.set_line(number);
    split(line, '\t', cells);
    while (cells.size() > least_columns_ && cells.size() != kAllColumns && cells.back().empty())
      cells.pop_back();  // as spreadsheets leave them
    check_column_count(line, cells.size(), builder);
    if (!builder.begin_row(cells[0], cells[group_])) continue;
    for (std::size_t at = 0; at < singles.size(); ++at) singles[at] = cells[singles_[at]];
    builder.add_singles(singles);
    for (std::size_t history = 0; history < histories_.size(); ++history) {
      split_fields(cells, histories_[history], fields);
      builder.add_history(history, std::span(fields).first(histories_[history].size()));
    }
  }
}

}  // namespace din
