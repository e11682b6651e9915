#include "data/events/lines.h"

#include <algorithm>
#include <array>

#include "core/log.h"

namespace din {

namespace {

/// MIND lists the items of an impression in one cell, each with its label: N121-1 N117-0.
bool is_slate(std::string_view id) {
  const auto has_label = [](std::string_view item) { return item.ends_with("-0") || item.ends_with("-1"); };
  return has_label(id) && id.find(' ') != id.npos && has_label(id.substr(0, id.find(' ')));
}

}  // namespace

bool is_anonymous(std::string_view user) {
  static constexpr std::array<std::string_view, 16> kWords{
      "NA",   "N/A",  "n/a",  "#N/A",   "<NA>",      "\\N",       "NaN",       "nan",
      "None", "null", "NULL", "(null)", "(not set)", "undefined", "anonymous", "00000000-0000-0000-0000-000000000000"};
  const bool may_be_one =
      user.size() == kWords.back().size() || (!user.empty() && user.back() > '9') || user.ends_with(')');
  return may_be_one && std::ranges::find(kWords, user) != kWords.end();
}

std::string describe(const Tally& tally) {
  std::string text;
  for (const auto& [what, count] : tally) text += count > 0 ? fmt::format("  {} {}\n", count, what) : "";
  return text;
}

std::string_view id_of_cell(Record& record, std::size_t column, Cell cell) {
  if (cell.is_list())
    record.refuse(fmt::format("{} has a list where one value is expected", record.name(column)),
                  "If the column holds several ids, name it with --list.");
  return record.exact_id(column, record.id(column, cell));
}

void refuse_second_row(const Record& record, std::string_view key) {
  record.refuse(fmt::format("{} {} has an earlier row with other values", record.name(0), quote(key)),
                "Keep one row for each. If the rows say how it has changed, name their time's column to din_init, with "
                "--items-time or --users-time.");
}

std::string_view EventLines::user(Record& record) {
  ++count_;
  const std::string_view id = id_of_cell(record, kUser, record.cells[kUser]);
  return is_anonymous(id) ? "" : id;
}

std::string_view EventLines::item(Record& record) {
  const std::string_view id = id_of_cell(record, kItem, record.cells[kItem]);
  if (!is_slate(id)) return id;
  record.refuse(
      fmt::format("{} is {}, a slate of several items with their labels, as in MIND's layout", record.name(kItem),
                  quote(id)),
      "Use din_init --slates, or write a line for each item that was shown and name its label's column with --label.");
}

std::optional<Time> EventLines::time(const Record& record, std::size_t column) {
  const std::string_view text = record.text(column, record.cells[column]);
  if (trimmed(text).empty() || record.is_null_text(text)) return std::nullopt;
  if (const std::optional<Time> time = times_.parse(text)) return time;
  record.refuse(fmt::format("{} is {}, {}", record.name(column), quote(text), times_.problem()),
                "Say how times are written with --time-format, such as '%d/%m/%Y %H:%M', '%m/%d/%Y' or milliseconds.");
}

void EventLines::add(const EventLines& later) {
  times_.add(later.times_);
  count_ += later.count_;
}

void refuse_log_without_lines(const std::string& file, const ReadOptions& options) {
  if (options.where.empty()) refuse_file_without_rows(file);
  throw InputError(
      fmt::format("{}: {} keeps no row.\n  Check how the file spells its values.", file, options.setting("where")));
}

}  // namespace din
