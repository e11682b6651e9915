#include "prepare/survey.h"

#include <algorithm>

#include "core/log.h"
#include "formats/expressions.h"
#include "formats/readers.h"
#include "prepare/advice.h"
#include "prepare/columns.h"

namespace din {
namespace {

bool can_be_read_twice(const Path& path) {
  const std::vector<Path> parts = list_parts(path);
  return std::all_of(parts.begin(), parts.end(),
                     [](const Path& part) { return std::filesystem::is_regular_file(part); });
}

Names joined(std::initializer_list<Names> lists) {
  Names all;
  for (const Names& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

class Survey {
 public:
  explicit Survey(Recipe& recipe) : recipe_(recipe) {}

  Names keep_attributes(InputTable table, const std::string& path, const std::string& key) {
    if (!can_be_read_twice(path))
      throw InputError(
          fmt::format("{}: this table is read twice, so it cannot be a pipe.\n  Save it as a file.", path));
    const Names columns = other_columns(table, path, {{key}});
    const auto is_unwanted = [&](const std::string& column) {
      return is_named(recipe_.drop, column) || column.starts_with("Unnamed: ");
    };
    Names wanted = columns;
    std::erase_if(wanted, is_unwanted);
    for (const std::string& column : wanted) heed_type_in_name(table, column);
    const FileProfile file = profile_file(path, recipe_.reading(table), {{key}}, wanted);
    Names kept;
    for (const std::string& column : columns) {
      const bool has_role =
          is_named(recipe_.numbers, column) || is_named(recipe_.lists, column) || is_named(targets_of_fields(), column);
      std::string reason;
      if (is_unwanted(column)) {
        reason = is_named(recipe_.drop, column) ? "--drop" : "a data frame's index";
      } else if (!has_role) {
        reason = judge(column, file.columns.at(column));
      }
      if (reason.empty()) {
        advise_on_input(path, kept.emplace_back(column), file, recipe_);
      } else {
        leave_out(path, column, reason);
      }
    }
    return kept;
  }

  /// `inputs` are the columns that the model is to read, and `others` those with any other role.
  void look_at_log(InputTable table, const std::string& path, const std::vector<WantedColumn>& keys,
                   const Names& inputs, const Names& others) {
    if (!can_be_read_twice(path)) return;
    const bool may_hide_labels = table == kEvents && recipe_.samples_negatives();
    const Names in_expressions = columns_in_expressions(recipe_.reading(table));
    Names looked_at;
    for (const std::string& column : other_columns(table, path, keys)) {
      const bool is_used = is_named(inputs, column) || is_named(others, column);
      if (is_named(inputs, column)) heed_type_in_name(table, column);
      if (!is_used && !is_named(in_expressions, column)) leave_out(path, column, "not asked for");
      if (is_used || may_hide_labels) looked_at.push_back(column);
    }
    const FileProfile file = profile_file(path, recipe_.reading(table), keys, looked_at);
    const std::vector<float> clicked = labels_in(file);
    for (const std::string& column : looked_at) {
      if (may_hide_labels && !is_named(in_expressions, column) && !is_named(recipe_.drop, column))
        advise_on_hidden_label(path, column, file.columns.at(column), is_named(joined({inputs, others}), column));
      if (is_named(inputs, column)) advise_on_input(path, column, file, recipe_);
      if (is_named(recipe_.keep, column)) advise_on_giveaway(path, column, file.columns.at(column), clicked, recipe_);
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

  Names other_columns(InputTable table, const std::string& path, const std::vector<WantedColumn>& keys) {
    const Header header = open_records(path, recipe_.reading(table), keys)->header();
    Names columns;
    for (int place = 0; place < std::ssize(header.names); ++place) {
      const std::string name(trimmed(header.names[place]));
      if (!name.empty() && std::find(header.places.begin(), header.places.end(), place) == header.places.end())
        columns.push_back(name);
    }
    seen_.insert(seen_.end(), columns.begin(), columns.end());
    return columns;
  }

  /// RecBole's headers say which columns hold numbers, and which hold ids with spaces between.
  void heed_type_in_name(InputTable table, const std::string& column) {
    const std::string_view type = type_in_name(column);
    if (is_named(recipe_.numbers, column)) return;
    if (type == "float" && !is_named(recipe_.lists, column)) {
      recipe_.numbers.push_back(column);
      log_info("the header types {0} as numbers, so it is read as with --number {0}", column);
    }
    const std::vector<ColumnSetting> given = recipe_.reading(table).lists;
    const auto is_own = [&](const ColumnSetting& list) { return names_one_column(list.column, column); };
    if (type == "token_seq" && recipe_.list_separator == Recipe().list_separator &&
        std::none_of(given.begin(), given.end(), is_own)) {
      if (!is_named(recipe_.lists, column)) recipe_.lists.push_back(column);
      recipe_.tables[table].lists.push_back(column + "= ");
      log_info("the header types {0} as a list, so it is read as with --list '{0}= '", column);
    }
  }

  /// Returns 0 or 1 for each row, or nothing for a log without labels.
  std::vector<float> labels_in(const FileProfile& file) const {
    std::vector<float> clicked;
    for (const auto& [column, found] : file.columns) {
      if (!is_named({recipe_.label, recipe_.rating}, column)) continue;
      const double least = recipe_.rating.empty() ? 1 : recipe_.min_rating;
      for (const float number : found.numbers) clicked.push_back(number >= least ? 1 : 0);
    }
    return clicked;
  }

  /// Why the column is left out, if it is.
  std::string judge(const std::string& column, const ColumnProfile& found) {
    if (!found.unreadable.empty()) {
      log_warning("the column {} is left out, since it cannot be read: {}", quote(column), found.unreadable);
      return "it cannot be read";
    }
    if (type_in_name(column) == "float_seq") return "it holds vectors; a table's \"vectors\" can take those";
    if (found.cells >= 50 && 10 * found.distinct.size() > 9 * found.values)
      return found.looks_numeric() ? "nearly every value differs; --number keeps it as a number"
                                   : "nearly every value differs, like a name; --list keeps it";
    if (100 * found.lists > found.cells && !is_named(recipe_.id_columns, column)) recipe_.lists.push_back(column);
    return "";
  }

  void leave_out(const std::string& path, const std::string& column, const std::string& reason) {
    report += fmt::format("  {:<24}left out of {}: {}\n", column + " ", Path(path).filename().string(), reason);
  }

  Recipe& recipe_;
  Names seen_;
};

}  // namespace

std::string survey_files(const LogFiles& files, Recipe& recipe, const Names& other_roles) {
  Survey survey(recipe);
  const Names inputs =
      joined({recipe.keep, recipe.item_fields, recipe.has_history_log ? Names() : survey.sources_of_fields()});
  survey.look_at_log(kEvents, files.events, {{recipe.user}, {recipe.item}, {recipe.time}}, inputs,
                     joined({{recipe.label, recipe.rating, recipe.weight}, other_roles}));
  if (recipe.has_catalogue)
    recipe.catalogue_columns = survey.keep_attributes(kItems, files.items, recipe.item_in_catalogue());
  if (recipe.has_users) recipe.user_columns = survey.keep_attributes(kUsers, files.users, recipe.user_in_table());
  if (recipe.has_history_log) {
    const std::vector<WantedColumn> keys = recipe.history_keys(!recipe.history_item.empty());
    if (can_be_read_twice(files.history_log))
      recipe.history_has_items = open_records(files.history_log, recipe.reading(kHistoryLog), keys)->header().has(1);
    survey.look_at_log(kHistoryLog, files.history_log, keys, survey.sources_of_fields(), {});
  }
  survey.require_dropped_columns();
  return survey.report;
}

}  // namespace din
