#include "export/rows/row_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/formats/readers.h"
#include "io/drafts.h"

namespace din {
namespace {

void append_as_json(Cell cell, bool has_all_digits, std::string& text) {
  if (cell.is_number()) {
    text += has_all_digits ? fmt::to_string(cell.number()) : fmt::to_string(static_cast<float>(cell.number()));
  } else if (!cell.is_list()) {
    text += cell.is_null() ? "null" : lenient_json_string(cell.text());
  } else {
    text += '[';
    for (const Cell& item : cell.items()) {
      if (&item != cell.items().data()) text += ',';
      append_as_json(item, has_all_digits, text);
    }
    text += ']';
  }
}

}  // namespace

bool RowFile::add(const std::string& name, bool is_number, int depth, bool has_all_digits) {
  const auto same = std::ranges::find(wanted_, name, &WantedColumn::name);
  if (same != wanted_.end()) same->widens_floats |= has_all_digits;
  if (name.empty() || same != wanted_.end()) return false;
  wanted_.push_back({.name = name, .widens_floats = has_all_digits, .depth_of_typed_numbers = is_number ? depth : -1});
  written_.push_back({name, is_number ? ResultColumn::kFloat : ResultColumn::kText, depth});
  return true;
}

void RowFile::add_inputs(const LogSpec& spec, const Schema& schema) {
  const InputColumns row_features = schema.row_features();
  for (std::size_t at = 0; at < row_features.size(); ++at)
    add(row_features[at].name, row_features[at].holds_numbers(), row_features[at].is_bag() ? 1 : 0,
        spec.row_features[at].column.kind == StoredColumn::kDouble);
  for (const HistorySpec& history : schema.histories) {
    for (const InputColumn& input : history.lists()) add(input.name, input.holds_numbers(), input.is_bag() ? 2 : 1);
  }
}

void RowFile::add_computed(const std::string& name, int depth, std::function<std::string(Index)> text_of) {
  written_.insert(written_.begin() + std::ssize(computed_), {name, ResultColumn::kText, depth});
  computed_.push_back(std::move(text_of));
}

void RowFile::write(const OpenRecords& rows, const Path& path, const std::string& format) const {
  const std::unique_ptr<Encoder> encoder = make_encoder(path.string(), format, written_, false);
  OutputFile file(path);
  std::string cells;
  std::string text;
  const auto flush = [&](bool is_last) {
    std::string bytes;
    encoder->add(std::exchange(cells, ""), bytes);
    if (is_last) encoder->finish(bytes);
    file.write(bytes);
  };
  for_records(*rows(wanted_), [&](const Record& record) {
    for (std::size_t at = 0; at < computed_.size(); ++at)
      PackedCell{computed_[at](record.line() - 1), written_[at].depth > 0}.append_to(cells);
    for (std::size_t at = 0; at < wanted_.size(); ++at) {
      const Cell cell = record.cells[at];
      text.clear();
      if (cell.is_list() || cell.is_number()) append_as_json(cell, wanted_[at].widens_floats, text);
      PackedCell{text.empty() ? cell.text() : text, cell.is_list()}.append_to(cells);
    }
    if (cells.size() >= 16 << 20) flush(false);
  });
  flush(true);
  file.commit();
}

}  // namespace din
