#include "prepare/survey.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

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

/// Most accents that are characters of their own, from U+0300 on, start with this byte.
bool has_combining_accent(std::string_view text) { return text.find('\xCC') != text.npos; }

/// Returns a word without what people vary as they type: letter case, a final period and full-width letters.
std::string plain_word(std::string_view id) {
  if (id.ends_with('.')) id.remove_suffix(1);
  std::string word;
  for (std::size_t at = 0; at < id.size(); ++at) {
    const bool is_wide = at + 2 < id.size() && (id.substr(at, 2) == "\xEF\xBC" || id.substr(at, 2) == "\xEF\xBD");
    word += is_wide ? static_cast<char>(0x20 + (id[at + 1] & 1) * 0x40 + (id[at + 2] & 0x3F)) : id[at];
    if (is_wide) at += 2;
  }
  return lower_case(word);
}

/// Returns the text with a ? for each Latin letter that has an accent, whether that is a character of its own or not.
std::string without_accented_letters(std::string_view text) {
  std::string rest;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_accent = has_combining_accent(text.substr(at, 1));
    const bool is_accented = text[at] == '\xC3' || text[at] == '\xC4' || text[at] == '\xC5';
    if (is_accent && !rest.empty()) rest.pop_back();
    rest += is_accent || is_accented ? '?' : text[at];
    if (is_accent || is_accented) ++at;
  }
  return rest;
}

/// Ids are compared byte by byte, since "aB" and "Ab" may well be two. This names a pair that may be meant as one.
void warn_of_twins(const std::string& path, const std::string& column, const Vocabulary& ids) {
  std::unordered_map<std::string, std::string_view> first_ids;
  for (Index code = 1; code <= ids.size(); ++code) {
    const std::string_view id = ids.id(code);
    const std::string word = plain_word(id);
    const std::string_view twin = first_ids.emplace(without_accented_letters(word), id).first->second;
    if (plain_word(twin) != word && has_combining_accent(twin) == has_combining_accent(id)) continue;
    if (id_of_text(twin, IdRule::kByValue) == id_of_text(id, IdRule::kByValue)) continue;
    log_warning("{}: {} has both {} and {}, which are taken as two ids.\n  If they mean the same, spell them alike.",
                path, column, quote(twin), quote(id));
    return;
  }
}

/// Returns an id without marks for thousands, and a whole number without zeros in front.
std::string plain_key(std::string_view id) {
  std::string key = without_thousands(id, '.').value_or(without_thousands(id, ',').value_or(std::string(id)));
  if (key.find_first_not_of("0123456789") == key.npos && !key.empty())
    key.erase(0, std::min(key.find_first_not_of('0'), key.size() - 1));
  return key;
}

/// Throws InputError if a tenth of the log's ids that meet a table's do so only in another spelling, as 1000 meets
/// 1,000.
void require_keys_alike(const std::string& log, const Vocabulary& in_log, const std::string& table,
                        const Vocabulary& in_table) {
  std::unordered_set<std::string> exact;
  std::unordered_map<std::string, std::string_view> plain;
  for (Index code = 1; code <= in_table.size(); ++code) {
    exact.insert(id_of_text(in_table.id(code), IdRule::kByValue));
    plain.emplace(plain_key(in_table.id(code)), in_table.id(code));
  }
  Index alike = 0;
  std::vector<std::string_view> unlike;
  for (Index code = 1; code <= in_log.size(); ++code) {
    if (exact.contains(id_of_text(in_log.id(code), IdRule::kByValue))) {
      ++alike;
    } else if (plain.contains(plain_key(in_log.id(code)))) {
      unlike.push_back(in_log.id(code));
    }
  }
  if (9 * std::ssize(unlike) <= alike) return;
  throw InputError(
      fmt::format("{}: it has the id {} where {} has {}, so its rows would not be found.\n  Write the ids "
                  "alike in both files. A spreadsheet keeps them as they are in a column of text.",
                  table, quote(plain.at(plain_key(unlike[0]))), log, quote(unlike[0])));
}

class Survey {
 public:
  Survey(Recipe& recipe, std::string log) : recipe_(recipe), log_(std::move(log)) {}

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
    const FileProfile file = profile_trimmed(table, path, {{key}}, wanted, wanted);
    if (const auto& logged = ids_[kEvents]; !logged.empty())
      require_keys_alike(log_, logged[table == kItems ? 1 : 0], path, ids_[table][0]);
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
        look_at_input(path, kept.emplace_back(column), file);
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
    const FileProfile file = profile_trimmed(table, path, keys, looked_at, inputs);
    const std::vector<float> clicked = labels_in(file);
    for (const std::string& column : looked_at) {
      if (may_hide_labels && !is_named(in_expressions, column) && !is_named(recipe_.drop, column))
        advise_on_hidden_label(path, column, file.columns.at(column), is_named(joined({inputs, others}), column));
      if (is_named(inputs, column)) look_at_input(path, column, file);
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

  void look_at_input(const std::string& path, const std::string& column, const FileProfile& file) const {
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
    if (100 * found.lists > found.cells && !is_named(recipe_.id_columns, column) && type_in_name(column) != "token")
      recipe_.lists.push_back(column);
    return "";
  }

  void leave_out(const std::string& path, const std::string& column, const std::string& reason) {
    report += fmt::format("  {:<24}left out of {}: {}\n", column + " ", Path(path).filename().string(), reason);
  }

  Recipe& recipe_;
  std::string log_;
  Names seen_;
  std::map<InputTable, std::vector<Vocabulary>>
      ids_;  // A log has those of its users and items, and a table those of its key.
};

}  // namespace

std::string survey_files(const LogFiles& files, Recipe& recipe, const Names& other_roles) {
  require_year(recipe.time_format);
  Survey survey(recipe, files.events);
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
