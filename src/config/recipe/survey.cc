#include "config/recipe/survey.h"

#include <algorithm>

#include "config/recipe/id_spellings.h"
#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/readers.h"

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
  Survey(Recipe& recipe, std::string log, bool takes_all_numbers)
      : recipe_(recipe), log_(std::move(log)), takes_all_numbers_(takes_all_numbers) {}

  Names keep_attributes(InputTable table, const std::string& path, const std::string& key, const std::string& time) {
    if (!can_be_read_twice(path))
      throw InputError(
          fmt::format("{}: this table is read twice, so it cannot be a pipe.\n  Save it as a file.", path));
    std::vector<WantedColumn> keys{{key}};
    if (!time.empty()) keys.push_back({time});
    Names columns = other_columns(table, path, keys);
    // din_init takes the members of objects. Those of lists would make several rows of one.
    for (const auto& [name, is_in_list] :
         takes_all_numbers_ ? open_records(path, recipe_.reading(table), keys)->header().paths : NestedPaths()) {
      if (is_in_list || is_named({key, time}, name) || is_named(columns, name)) continue;
      std::erase_if(columns, [&, &own = name](const std::string& column) { return own.starts_with(column + "."); });
      seen_.push_back(columns.emplace_back(name));
    }
    const auto is_unwanted = [&](const std::string& column) {
      return is_named(recipe_.drop, column) || column.starts_with("Unnamed: ");
    };
    Names wanted = columns;
    std::erase_if(wanted, is_unwanted);
    for (const std::string& column : wanted) heed_type_in_name(table, column);
    const FileProfile file = profile_trimmed(table, path, {{key}}, wanted, wanted);
    if (const auto& logged = ids_[kEvents]; !logged.empty())
      require_keys_alike(log_, logged[table == kItems ? 1 : 0], path, ids_[table][0]);
    Names kept;
    for (const std::string& column : columns) {
      if (takes_all_numbers_ && !is_unwanted(column)) look_for_numbers(table, column, file);
      const bool has_role =
          is_named(recipe_.numbers, column) || is_named(recipe_.lists, column) || is_named(targets_of_fields(), column);
      std::string reason;
      if (is_unwanted(column)) {
        reason = is_named(recipe_.drop, column) ? "--drop" : "a data frame's index";
      } else if (!has_role) {
        reason = judge(column, file.columns.at(column));
      }
      if (reason.empty()) {
        look_at_input(table, path, kept.emplace_back(column), file);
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
    Names columns = other_columns(table, path, keys);
    for (const std::string& input : inputs) {
      if (input.find('.') != input.npos && !is_named(columns, input)) columns.push_back(input);
    }
    const Names named = joined({inputs, others, in_expressions});
    const auto holds_input = [&](const std::string& column) {
      return std::ranges::any_of(named, [&](const std::string& name) { return name.starts_with(column + "."); });
    };
    for (const std::string& column : columns) {
      if (holds_input(column)) continue;
      const bool is_used = is_named(inputs, column) || is_named(others, column);
      if (is_named(inputs, column)) heed_type_in_name(table, column);
      if (!is_used && !is_named(in_expressions, column)) leave_out(path, column, "not asked for");
      if (is_named(inputs, column) || may_hide_labels) looked_at.push_back(column);
    }
    const FileProfile file = profile_trimmed(table, path, keys, looked_at, inputs);
    for (const std::string& column : looked_at) {
      if (may_hide_labels && !is_named(in_expressions, column) && !is_named(recipe_.drop, column))
        advise_on_hidden_label(path, column, file.columns.at(column), is_named(joined({inputs, others}), column));
      if (is_named(inputs, column)) look_at_input(table, path, column, file);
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

  SurveyFindings findings;

 private:
  Names targets_of_fields() const {
    Names columns;
    for (const std::string& field : recipe_.history_fields) columns.push_back(field.substr(field.find('=') + 1));
    return columns;
  }

  Names other_columns(InputTable table, const std::string& path, const std::vector<WantedColumn>& keys) {
    const Names columns = columns_besides(path, recipe_.reading(table), keys);
    seen_.insert(seen_.end(), columns.begin(), columns.end());
    return columns;
  }

  /// RecBole's headers say which columns hold numbers, and which hold ids with spaces between.
  void heed_type_in_name(InputTable table, const std::string& column) {
    const std::string_view type = type_in_name(column);
    if (is_named(recipe_.numbers, column) || is_named(recipe_.id_columns, column)) return;
    if (type == "float" && !is_named(recipe_.lists, column)) {
      recipe_.numbers.push_back(column);
      log_info("the header types {0} as numbers, so it is read as with --number {0}", column);
    }
    const std::vector<ColumnSetting> given = recipe_.reading(table).lists;
    const auto is_own = [&](const ColumnSetting& list) { return names_one_column(list.column, column); };
    if (type == "float_seq" && takes_all_numbers_ && !is_named(recipe_.lists, column))
      recipe_.tables[table].lists.push_back(column + "= ");
    if (type == "token_seq" && recipe_.list_separator == Recipe().list_separator &&
        std::none_of(given.begin(), given.end(), is_own)) {
      if (!is_named(recipe_.lists, column)) recipe_.lists.push_back(column);
      recipe_.tables[table].lists.push_back(column + "= ");
      log_info("the header types {0} as a list, so it is read as with --list '{0}= '", column);
    }
  }

  void look_for_numbers(InputTable table, const std::string& column, const FileProfile& file) {
    if (findings.judged.contains(column) || is_named(recipe_.numbers, column) || is_named(recipe_.id_columns, column) ||
        type_in_name(column).starts_with("token"))
      return;
    const ColumnReading::Kind kind = (findings.judged[column] = judge_column(column, file.columns.at(column))).kind;
    if (kind == ColumnReading::kVector && takes_all_numbers_) recipe_.lists.push_back(column);
    if (is_named(recipe_.lists, column)) return;
    if (kind == ColumnReading::kId) require_numbers_or_ids(column, file.columns.at(column), table);
    if (kind != ColumnReading::kNumber) return;
    recipe_.numbers.push_back(column);
    if (!takes_all_numbers_) log_info("{0} is read as numbers; --id {0} says otherwise", column);
  }

  void look_at_input(InputTable table, const std::string& path, const std::string& column, const FileProfile& file) {
    look_for_numbers(table, column, file);
    const std::string_view type = type_in_name(column);
    if (type == "float_seq" && !is_named(recipe_.lists, column)) {
      throw InputError(
          fmt::format("{}: the header types {} as vectors, which din reads only through din_init and only if "
                      "all have one length.\n  Leave the column out, or add --list '{}= ' to take its numbers for ids.",
                      path, column, column));
    }
    if (type != "token" || file.columns.at(column).cells == 0) advise_on_input(path, column, file, recipe_);
    if (!is_named(recipe_.numbers, column)) warn_of_twins(path, column, file.columns.at(column).distinct);
  }

  /// Profiles `columns`, and notes the ids of the keys. If a key or one of `inputs` has ids with spaces around them, it
  /// derives that column without those. So the model keeps the rule, and other models read their ids as before.
  FileProfile profile_trimmed(InputTable table, const std::string& path, const std::vector<WantedColumn>& keys,
                              Names columns, Names inputs) {
    Names key_names;
    for (const WantedColumn& key : std::span(keys).first(std::min<std::size_t>(keys.size(), 2))) {
      if (key.required) key_names.push_back(key.name);
    }
    columns = joined({columns, key_names});
    inputs = joined({inputs, key_names});
    const ReadOptions options = recipe_.reading(table);
    FileProfile file = profile_file(path, options, keys, columns);
    Names& derive = recipe_.tables[table].derive;
    const std::size_t given = derive.size();
    for (const auto& [column, found] : file.columns) {
      const auto is_own = [&name = column](const ColumnSetting& derived) {
        return names_one_column(derived.column, name);
      };
      if (found.padded == 0 || found.lists > 0 || !is_named(inputs, column) || is_named(recipe_.numbers, column) ||
          std::ranges::any_of(options.derived, is_own))
        continue;
      derive.push_back(fmt::format("{}=trim({})", column, sql_name(column)));
      log_info("{}: {} has ids with spaces around them, so it is read as with {}derive {}", path, column,
               flag_prefix(table), quote(derive.back()));
    }
    if (derive.size() > given) file = profile_file(path, recipe_.reading(table), keys, columns);
    for (const std::string& key : key_names) ids_[table].push_back(file.columns.at(key).distinct);
    return file;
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
    if (100 * found.lists > found.cells && !is_named(recipe_.id_columns, column) && type_in_name(column) != "token")
      recipe_.lists.push_back(column);
    return "";
  }

  void leave_out(const std::string& path, const std::string& column, const std::string& reason) {
    findings.left_out +=
        fmt::format("  {:<24}left out of {}: {}\n", column + " ", Path(path).filename().string(), reason);
  }

  Recipe& recipe_;
  std::string log_;
  Names seen_;
  bool takes_all_numbers_;
  // A log has the ids of its users and items here, and a table those of its key.
  std::map<InputTable, std::vector<Vocabulary>> ids_;
};

}  // namespace

Names columns_besides(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys) {
  const Header header = open_records(path, options, keys)->header();
  Names names;
  for (int place = 0; place < std::ssize(header.names); ++place) {
    const std::string name(trimmed(header.names[place]));
    if (!name.empty() && name != kInputColumn && std::ranges::count(header.places, place) == 0) names.push_back(name);
  }
  return names;
}

ColumnReading SurveyFindings::reading_of(const std::string& column, const Recipe& recipe) const {
  const auto own = std::ranges::find_if(judged, [&](const auto& one) { return names_one_column(one.first, column); });
  ColumnReading reading = own != judged.end() ? own->second : ColumnReading();
  if (reading.kind == ColumnReading::kVector) return reading;
  if (is_named(recipe.lists, column)) return {ColumnReading::kList};
  if (is_named(recipe.numbers, column)) reading.kind = ColumnReading::kNumber;
  return reading;
}

SurveyFindings survey_files(const LogFiles& files, Recipe& recipe, const SurveyOptions& options) {
  require_year(recipe.time_format);
  Survey survey(recipe, files.events, options.takes_all_numbers);
  const Names inputs =
      joined({recipe.keep, recipe.item_fields, recipe.has_history_log ? Names() : survey.sources_of_fields()});
  survey.look_at_log(kEvents, files.events, recipe.event_keys(), inputs,
                     joined({{recipe.label, recipe.rating, recipe.weight}, options.other_roles}));
  if (recipe.has_catalogue)
    recipe.catalogue_columns =
        survey.keep_attributes(kItems, files.items, recipe.item_in_catalogue(), options.items_time);
  if (recipe.has_users)
    recipe.user_columns = survey.keep_attributes(kUsers, files.users, recipe.user_in_table(), options.users_time);
  if (recipe.has_history_log) {
    const std::vector<WantedColumn> keys = recipe.history_keys(!recipe.history_item.empty());
    if (can_be_read_twice(files.history_log))
      recipe.history_has_items = open_records(files.history_log, recipe.reading(kHistoryLog), keys)->header().has(1);
    survey.look_at_log(kHistoryLog, files.history_log, keys, survey.sources_of_fields(), {});
  }
  survey.require_dropped_columns();
  return survey.findings;
}

}  // namespace din
