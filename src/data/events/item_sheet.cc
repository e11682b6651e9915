#include "data/events/item_sheet.h"

#include <fmt/format.h>

#include <cmath>

#include "core/log.h"
#include "data/formats/encoders.h"
#include "data/formats/expressions.h"
#include "io/checksum.h"

namespace din {
namespace {

/// Returns the names of the file's own columns and of its derived ones, without the vectors that the model reads.
Names names_for_sheet(const AttributeFile& file) {
  ReadOptions plain = file.read;
  plain.where.clear();
  plain.derived.clear();
  const Header header = open_records(file.path, plain, {})->header();
  Names names;
  for (const std::string& name : header.names) {
    const auto nested = header.paths.lower_bound(name + ".");
    if (nested == header.paths.end() || !nested->first.starts_with(name + ".")) names.push_back(name);
  }
  for (const auto& [path, is_in_list] : header.paths) {
    if (!is_in_list && !path.ends_with(".*")) names.push_back(path);
  }
  for (const ColumnSetting& derived : file.read.derived) names.push_back(derived.column);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::erase_if(names, [&](const std::string& name) {
    const auto is_its_vector = [&](const StoredColumn& column) {
      return column.kind == StoredColumn::kVector && column.name == name;
    };
    return name.empty() || std::ranges::any_of(file.columns, is_its_vector);
  });
  return names;
}

/// A list's items are joined by kEventSeparator, however deep they lie.
void append_cell_text(Cell cell, std::string& text) {
  if (!cell.is_list()) {
    text += cell.text();
    return;
  }
  for (const Cell item : cell.items()) {
    append_cell_text(item, text);
    if (!item.is_list()) text += kEventSeparator;
  }
}

}  // namespace

void ItemSheet::read(const LogSpec& spec, const Vocabulary& items) {
  const AttributeFile& file = spec.items;
  read_ = file.read;
  has_condition_ = !file.offered_where.empty();
  if (file.path.empty() || !(file.keeps_sheet || has_condition_)) return;
  if (has_condition_) {
    read_.where = file.offered_where;
    read_.setting_prefix = "--catalogue-";
  }
  std::vector<WantedColumn> wanted{
      {file.key}, {kFilteredColumn, false}, {file.time.empty() ? kNoColumn : file.time, false}};
  const std::size_t first = wanted.size();
  for (const std::string& name : file.keeps_sheet ? names_for_sheet(file) : Names()) {
    columns_.push_back({name});
    wanted.push_back({name, false});
  }
  EventLines times(spec.time_format);
  std::vector<bool> has_row(items.size() + 1);
  states_.resize(items.size() + 1);
  for_records(*open_records(file.path, read_, wanted), [&](Record& record) {
    const bool is_filtered = !record.cells[1].is_null();
    if (is_filtered && !has_condition_) return;
    const std::uint32_t item = items.find(id_of_cell(record, 0, record.cells[0]));
    const Time since = times.time(record, 2).value_or(-kEndOfTime);
    if (item == 0 || since >= spec.period.as_of.value_or(kEndOfTime) || since < states_[item].since) return;
    if (has_row[item] && since == states_[item].since && is_filtered) return;  // One row that passes is enough.
    has_row[item] = true;
    states_[item] = {.since = since, .fails = is_filtered};
    for (std::size_t at = 0; at < columns_.size(); ++at) set(columns_[at], item, record, first + at);
  });
}

// No model need read the column, so it may hold any text. What is no number or no list is then only text.
void ItemSheet::set(Column& column, std::uint32_t item, Record& record, std::size_t cell) {
  const Cell whole = record.cells[cell];
  std::string text;
  append_cell_text(whole, text);
  if (column.values.size() <= item) column.values.resize(item + 1);
  column.values[item] = column.texts.code_of(record.is_null_text(text) ? "" : text);
  if (column.values[item] < column.numbers.size()) return;

  const auto list = [&](std::string_view id) {
    const std::uint32_t code = column.ids.code_of(id_of_text(id, read_.ids));
    if (code > 0 &&
        std::find(column.listed.begin() + column.starts.back(), column.listed.end(), code) == column.listed.end())
      column.listed.push_back(code);
  };
  double& number = column.numbers.emplace_back(NAN);
  try {
    if (whole.is_list()) {
      for_ids_of_list(text, list);
    } else if (const ParsedNumber parsed = parse_number(text, record.syntax().decimal_mark);
               parsed.fault == ParsedNumber::kNone) {
      number = parsed.value;
    } else {
      Cells storage;
      for (const Cell part : record.items(cell, whole, storage)) list(part.is_list() ? "" : part.text());
    }
  } catch (const InputError&) {
    column.listed.resize(column.starts.back());
  }
  if (!whole.is_list() && column.listed.size() == column.starts.back()) list(text);
  column.starts.push_back(static_cast<std::uint32_t>(column.listed.size()));
}

const ItemSheet::Column* ItemSheet::find(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  return found != columns_.end() ? &*found : nullptr;
}

const ItemSheet::Column& ItemSheet::column(std::string_view name) const {
  if (const Column* found = find(name)) return *found;
  if (columns_.empty())
    throw InputError(
        fmt::format("there is no column {}, since the model has no catalogue.\n  Train it with --items.", quote(name)));
  Names names;
  for (const Column& other : columns_) names.push_back(other.name);
  throw InputError(fmt::format("the catalogue has no column {}.{}", quote(name), suggest(name, names)));
}

std::string ItemSheet::fingerprint_of(std::uint32_t item, const AttributePost& post) const {
  std::string text;
  for (const auto& [name, value] : post.cells) {
    const Column* own = find(name);
    if (own == nullptr) continue;
    const auto replaced = in_file_.find({item, name});
    const std::uint32_t in_file = replaced != in_file_.end() ? replaced->second : own->value_of(item);
    if (in_file > 0) text += fmt::format("{}\n{}\n", name, own->texts.id(in_file));
  }
  return checksum(text);
}

void ItemSheet::apply(std::uint32_t item, const AttributePost& post) {
  if (states_.size() <= item) states_.resize(item + 1);
  State& state = states_[item];
  state.is_deleted = post.kind == AttributePost::kDelete;
  if (state.is_deleted || post.since < state.since || columns_.empty()) return;
  if (!post.fingerprint_of_cells.empty() && post.fingerprint_of_cells != fingerprint_of(item, post)) return;
  for (Column& column : columns_) {
    const auto found = post.cells.find(column.name);
    if (found == post.cells.end()) continue;
    const FileSyntax syntax = syntax_of("the posted item", {{column.name}}, read_);
    Record record(syntax);
    const Cells cells(found->second.texts.begin(), found->second.texts.end());
    record.cells[0] = found->second.is_list ? Cell::list(cells) : cells.empty() ? Cell() : cells[0];
    in_file_.try_emplace({item, column.name}, column.value_of(item));
    set(column, item, record, 0);
  }
  if (has_condition_ || !read_.derived.empty()) evaluate(item);
}

void ItemSheet::evaluate(std::uint32_t item) {
  std::vector<WantedColumn> wanted{{kFilteredColumn, false}};
  for (const ColumnSetting& derived : read_.derived) wanted.push_back({derived.column});
  std::string line = R"({"_item":1)";
  for (const std::string& name : columns_in_expressions(read_)) {
    const Column* own = find(name);
    const std::uint32_t value = own != nullptr ? own->value_of(item) : 0;
    std::string text(value > 0 ? own->texts.id(value) : "");
    if (value > 0 && !std::isnan(own->numbers[value])) std::ranges::replace(text, ',', '.');
    std::string json = value > 0 ? lenient_json_string(text) : "null";
    if (text.ends_with(kEventSeparator)) {
      Names ids;
      for_ids_of_list(text, [&](std::string_view id) { ids.push_back(lenient_json_string(id)); });
      json = fmt::format("[{}]", fmt::join(ids, ","));
    }
    line += fmt::format(",{}:{}", lenient_json_string(name), json);
  }
  try {
    for_records(*json_lines_opener("the posted item", line + "}\n", read_)(wanted), [&](Record& record) {
      states_[item].fails = has_condition_ && !record.cells[0].is_null();
      for (std::size_t cell = 1; cell < wanted.size(); ++cell) {
        const auto column = std::ranges::find(columns_, wanted[cell].name, &Column::name);
        if (column != columns_.end()) set(*column, item, record, cell);
      }
    });
  } catch (const InputError& error) {  // The post has been acknowledged, so it must not stop the journal's reading.
    log_warning("{}{}", error.what(), has_condition_ ? "\n  The item is taken to fail --catalogue-where." : "");
    states_[item].fails = has_condition_;
  }
}

}  // namespace din
