#include "prepare/survey.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "data/vocabulary.h"
#include "formats/numbers.h"
#include "prepare/columns.h"

namespace din {
namespace {

struct ColumnProfile {
  Index cells = 0;  // that are not empty
  Index lists = 0;
  Index values = 0;
  Index numbers = 0;
  Index fractions = 0;
  std::array<Index, 2> bits{};
  Vocabulary distinct;
  std::string unreadable;

  void add(Record& record, std::size_t column, const Names& nulls) {
    const Cell cell = record.cells[column];
    if (is_missing(cell, nulls)) return;
    ++cells;
    Cells storage;
    std::span<const Cell> items(&cell, 1);
    if (cell.is_list() || !cell.text().starts_with('[') || cell.text().ends_with(']'))
      items = record.items(column, cell, storage);
    lists += cell.is_list() || items.size() != 1 || record.text(column, items[0]) != cell.text() ? 1 : 0;
    for (const Cell item : items) distinct.add(record.text(column, item));
    values += std::ssize(items);
    const ParsedNumber number = parse_number(cell.is_list() ? "[" : cell.text(), record.syntax().decimal_comma);
    if (number.fault != ParsedNumber::kNone) return;
    ++numbers;
    fractions += number.value != std::floor(number.value) ? 1 : 0;
    if (number.value == 0 || number.value == 1) ++bits[number.value == 1 ? 1 : 0];
  }
};

bool can_be_read_twice(const Path& path) {
  const std::vector<Path> parts = list_parts(path);
  return std::all_of(parts.begin(), parts.end(),
                     [](const Path& part) { return std::filesystem::is_regular_file(part); });
}

class Survey {
 public:
  explicit Survey(Recipe& recipe) : recipe_(recipe) {}

  Names keep_attributes(const std::string& path, const std::string& key) {
    if (!can_be_read_twice(path))
      throw InputError(
          fmt::format("{}: this table is read twice, so it cannot be a pipe.\n  Save it as a file.", path));
    Names kept;
    for (const std::string& column : other_columns(path, {{key}})) {
      const bool has_role =
          is_named(recipe_.numbers, column) || is_named(recipe_.lists, column) || is_named(targets_of_fields(), column);
      std::string reason = is_named(recipe_.drop, column)    ? "--drop"
                           : column.starts_with("Unnamed: ") ? "a data frame's index"
                                                             : "";
      if (reason.empty() && !has_role) reason = judge(column, profile(path, {{key}}, column));
      if (reason.empty()) {
        kept.push_back(column);
      } else {
        leave_out(path, column, reason);
      }
    }
    return kept;
  }

  /// `used` are all the columns that have a role.
  void look_at_log(const std::string& path, const std::vector<WantedColumn>& keys, const Names& used,
                   bool may_hide_labels) {
    if (!can_be_read_twice(path)) return;
    for (const std::string& column : other_columns(path, keys)) {
      if (!is_named(used, column)) leave_out(path, column, "not asked for");
      if (!may_hide_labels) continue;
      const ColumnProfile found = profile(path, keys, column);
      if (found.bits[0] == 0 || found.bits[1] == 0 || found.bits[0] + found.bits[1] < found.cells) continue;
      log_warning(
          "{}: the column {} holds only 0 and 1, but there is no --label, so every row is taken for a click.\n  If it "
          "says which were clicked, add --label {}.",
          path, quote(column), column);
    }
  }

  Names sources_of_fields() const {
    Names columns;
    for (const std::string& field : recipe_.history_fields) columns.push_back(field.substr(0, field.find('=')));
    return columns;
  }

  void require_dropped_columns() const {
    for (const std::string& column : recipe_.drop) {
      if (!is_named(seen_, column))
        throw InputError(fmt::format("--drop {}: there is no such column.{}", column, suggest(column, seen_)));
    }
  }

  std::string report;

 private:
  Names targets_of_fields() const {
    Names columns;
    for (const std::string& field : recipe_.history_fields) columns.push_back(field.substr(field.find('=') + 1));
    return columns;
  }

  Names other_columns(const std::string& path, const std::vector<WantedColumn>& keys) {
    const Header header = open_records(path, recipe_.reading(), keys)->header();
    Names columns;
    for (int place = 0; place < std::ssize(header.names); ++place) {
      const std::string name(trimmed(header.names[place]));
      if (!name.empty() && std::find(header.places.begin(), header.places.end(), place) == header.places.end())
        columns.push_back(name);
    }
    seen_.insert(seen_.end(), columns.begin(), columns.end());
    return columns;
  }

  /// One column at a time, so that one of a type that din does not read costs no other its place.
  ColumnProfile profile(const std::string& path, std::vector<WantedColumn> columns, const std::string& column) const {
    constexpr Index kBlocks = 4;
    ColumnProfile found;
    columns.push_back({column, true, true});
    try {
      const auto add = [&](Record& record) { found.add(record, columns.size() - 1, recipe_.nulls); };
      for_records(*open_records(path, recipe_.reading(), columns), add, kBlocks);
    } catch (const InputError& error) {
      found.unreadable = std::string_view(error.what()).substr(0, std::string_view(error.what()).find('\n'));
    }
    return found;
  }

  /// Why the column is left out, if it is.
  std::string judge(const std::string& column, const ColumnProfile& found) {
    if (!found.unreadable.empty()) {
      log_warning("the column {} is left out, since it cannot be read: {}", quote(column), found.unreadable);
      return "it cannot be read";
    }
    const bool looks_numeric = found.numbers == found.cells && found.cells > 0;
    if (found.cells >= 50 && 10 * found.distinct.size() > 9 * found.values)
      return looks_numeric ? "nearly every value differs; --number keeps it as a number"
                           : "nearly every value differs, like a name; --list keeps it";
    if (100 * found.lists > found.cells) recipe_.lists.push_back(column);
    if (looks_numeric && found.fractions > 0)
      log_warning("the column {} holds fractions, and is taken as ids.\n  If they are numbers, add --number {}.",
                  quote(column), column);
    return "";
  }

  void leave_out(const std::string& path, const std::string& column, const std::string& reason) {
    report += fmt::format("  {:<24}left out of {}: {}\n", column + " ", Path(path).filename().string(), reason);
  }

  Recipe& recipe_;
  Names seen_;
};

}  // namespace

std::string survey_files(const LogFiles& files, Recipe& recipe) {
  Survey survey(recipe);

  Names used{recipe.label, recipe.rating, recipe.weight};
  for (const Names& more :
       {recipe.keep, recipe.item_fields, recipe.has_history_log ? Names() : survey.sources_of_fields()})
    used.insert(used.end(), more.begin(), more.end());
  survey.look_at_log(files.events, {{recipe.user}, {recipe.item}, {recipe.time}}, used, recipe.samples_negatives());
  if (recipe.has_catalogue) recipe.catalogue_columns = survey.keep_attributes(files.items, recipe.item_in_catalogue());
  if (recipe.has_users) recipe.user_columns = survey.keep_attributes(files.users, recipe.user_in_table());
  if (recipe.has_history_log) {
    const std::vector<WantedColumn> keys = recipe.history_keys(!recipe.history_item.empty());
    if (can_be_read_twice(files.history_log))
      recipe.history_has_items = open_records(files.history_log, recipe.reading(), keys)->header().has(1);
    survey.look_at_log(files.history_log, keys, survey.sources_of_fields(), false);
  }
  survey.require_dropped_columns();
  return survey.report;
}

}  // namespace din
