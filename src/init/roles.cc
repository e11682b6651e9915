#include "init/roles.h"

#include "core/log.h"
#include "events/spec.h"
#include "formats/expressions.h"
#include "formats/readers.h"
#include "io/npy.h"
#include "prepare/advice.h"
#include "prepare/columns.h"
#include "prepare/rating_scale.h"
#include "prepare/survey.h"

namespace din {

namespace {

Names names_in(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys) {
  for (const Path& part : list_parts(path)) {
    if (!std::filesystem::is_regular_file(part))
      throw InputError(
          fmt::format("{}: a config names its files, so this cannot be a pipe.\n  Save it as a file.", path));
  }
  const Header header = open_records(path, options, keys)->header();
  Names names;
  for (int place = 0; place < std::ssize(header.names); ++place) {
    const std::string name(trimmed(header.names[place]));
    if (!name.empty() && std::count(header.places.begin(), header.places.end(), place) == 0) names.push_back(name);
  }
  return names;
}

/// Returns what a column's first rows show of it, unless a flag has said what it is. `type` is the header's.
InputRole judge_column(const std::string& name, const ColumnProfile& found, std::string_view type = "") {
  InputRole role{name};
  if (!found.unreadable.empty() || found.cells == 0) return role;
  const bool holds_floats = type == "float_seq" || 2 * found.fractions_in_lists > found.values;
  if (found.values > found.cells && found.values % found.cells == 0 && holds_floats) {
    role.kind = InputRole::kVector;
    role.width = found.values / found.cells;
  } else if (type == "float" || (found.looks_numeric() && found.fractions > 0)) {
    role.kind = InputRole::kNumber;
  } else if (found.looks_numeric() && looks_like_a_quantity(name, found)) {
    role.kind = InputRole::kNumber;
    role.assumption = "assumed from its name; --id says otherwise";
  } else if ((found.looks_numeric() || found.is_mostly_numeric()) && found.distinct.size() >= 8) {
    role.assumption = "assumed of its whole numbers; --number says otherwise";
  }
  return role;
}

/// Throws InputError if a column would be numbers but for some of its cells. Those may be faults, or show it to be ids.
void require_numbers_or_ids(const std::string& name, const ColumnProfile& found, InputTable table) {
  const bool are_amounts = 2 * found.amounts > found.cells;
  const bool are_numbers = found.is_mostly_numeric() && (found.fractions > 0 || looks_like_a_quantity(name, found));
  const bool are_grouped = found.grouped > 0 && 10 * (found.grouped + found.number_count) > 9 * found.cells;
  if (!found.unreadable.empty() || (!are_amounts && !are_numbers && !are_grouped)) return;
  const std::string derive = flag_prefix(table) + "derive";
  std::string as_numbers =
      fmt::format("mend such cells, or add --null {} to take them as missing", quote(found.odd_cell));
  // That expression would make 1.2345 of 1.234,5.
  const bool has_plain_point = without_thousands(found.odd_cell, '.') || !without_thousands(found.odd_cell, ',');
  if (!has_plain_point)
    as_numbers = "take the marks for thousands off";
  else if (are_amounts || found.odd_cell.find_first_not_of("0123456789,.-$% ") == std::string::npos)
    as_numbers = fmt::format(
        "take signs and marks for thousands off, as with {0} \"{1}=replace(trim({1}, '$%'), ',', '')\"", derive, name);
  throw InputError(
      fmt::format("{0}: {1} is {2}, which is no plain number, though the column looks like numbers.\n  If it holds "
                  "numbers, {3}.{4}\n  If it holds ids, add --id {1}, or for lists of them --list {1}=SEP.",
                  found.odd_place, name, quote(found.odd_cell), as_numbers,
                  found.odd_advice.empty() ? "" : "\n  " + found.odd_advice));
}

}  // namespace

ColumnRoles::ColumnRoles(const InitOptions& options)
    : recipe(options.recipe), labels(options.labels), values(options.values), request(options.request) {
  const LogFiles& files = options.files;
  gather_lists(recipe);
  recipe.has_catalogue = !files.items.empty();
  recipe.has_users = !files.users.empty();
  recipe.has_history_log = !files.history_log.empty();
  choose_outcomes(options);
  if (recipe.has_history_log) {
    const Names names = names_in(files.history_log, recipe.reading(kHistoryLog), recipe.history_keys(true));
    const std::string wanted = options.action.empty() ? "action" : options.action;
    if (is_named(names, wanted)) earlier_action = wanted;
  }
  const Names in_log = names_in(files.events, recipe.reading(kEvents), {{recipe.user}, {recipe.item}, {recipe.time}});
  if (!options.action.empty() && is_named(in_log, options.action)) action = options.action;
  if (!options.action.empty() && action.empty() && earlier_action.empty())
    throw InputError(
        fmt::format("--action {}: no log has that column.{}", options.action, suggest(options.action, in_log)));

  std::map<std::string, InputRole> judged = look_for_numbers(options);
  Recipe surveyed = recipe;
  surveyed.has_history_log = false;
  Names other_roles{request, action, options.clicked, options.recipe.rating};
  for (const Names* columns : {&labels, &values})
    other_roles.insert(other_roles.end(), columns->begin(), columns->end());
  left_out = survey_files(files, surveyed, other_roles);
  recipe = surveyed;

  Names taken = other_roles;
  taken.insert(taken.end(), {recipe.user, recipe.item, recipe.time, recipe.weight, earlier_action});
  const auto add = [&](const Names& columns, InputRole::Owner owner, bool is_in_log) {
    for (const std::string& name : columns) {
      if (!is_in_log && is_named(taken, name)) {
        left_out += fmt::format("  {:<24}left out of the {}' table: another column has that name\n", name + " ",
                                owner == InputRole::kOfItem ? "items" : "users");
        continue;
      }
      InputRole role = judged[name];
      role = {name, owner, role.kind, is_in_log, role.width, role.assumption};
      if (role.kind == InputRole::kId && is_named(recipe.numbers, name) && !is_named(recipe.id_columns, name))
        role.kind = InputRole::kNumber;
      if (role.kind == InputRole::kId && is_named(recipe.lists, name)) role.kind = InputRole::kList;
      taken.push_back(name);
      inputs.push_back(std::move(role));
    }
  };
  add(recipe.item_fields, InputRole::kOfItem, true);
  add(recipe.keep, InputRole::kOfEvent, true);
  add(recipe.catalogue_columns, InputRole::kOfItem, false);
  if (!options.item_vectors.empty()) add_item_vectors(options.item_vectors);
  add(recipe.user_columns, InputRole::kOfUser, false);
  for (const auto& [flag, named] :
       {std::pair<const char*, const Names*>("--number", &options.recipe.numbers), {"--id", &recipe.id_columns}}) {
    for (const std::string& column : *named) {
      if (!is_named(taken, column))
        throw InputError(fmt::format(
            "{} {}: no such column is kept.\n  An event's column needs --keep or --item-field too.", flag, column));
    }
  }
}

void ColumnRoles::add_item_vectors(const std::string& path) {
  if (!recipe.has_catalogue)
    throw InputError(
        "--item-vectors needs --items.\n  A table with a column of vectors can itself be given as --items.");
  InputRole& role = inputs.emplace_back(InputRole{kVectorColumn, InputRole::kOfItem, InputRole::kVector});
  if (Path(path).extension() == ".npy") {
    role.width = NpyMatrix(path).width();
    return;
  }
  const ReadOptions options{.usual_format = "csv"};
  const std::vector<WantedColumn> key{{recipe.item_in_catalogue()}};
  for (const auto& [name, found] : profile_file(path, options, key, names_in(path, options, key)).columns) {
    const InputRole judged = judge_column(name, found);
    if (judged.kind != InputRole::kVector) continue;
    if (role.width > 0)
      throw InputError(fmt::format("{}: both {} and {} hold vectors.\n  Keep one of them.", path, vector_column, name));
    vector_column = name;
    role.width = judged.width;
  }
  if (role.width == 0)
    throw InputError(
        fmt::format("{}: no column holds vectors.\n  Give each item a list of floats, all of one length.", path));
}

void ColumnRoles::choose_outcomes(const InitOptions& options) {
  if (options.has_slates || !options.clicked.empty()) {
    labels.insert(labels.begin(), kSlateLabel);
    if (request.empty()) request = "@moment";
  }
  if (!recipe.rating.empty()) {
    Names& derive = recipe.tables[kEvents].derive;
    const std::string rating = sql_name(recipe.rating);
    derive.push_back("liked=" + is_liked_sql(recipe));
    if (!recipe.lowest_rating.empty())
      derive.push_back(
          fmt::format("{0}=CASE WHEN liked IS NOT NULL OR typeof({1}) = 'text' THEN {1} END", recipe.rating, rating));
    labels.insert(labels.begin(), "liked");
  }
  Names outcomes = labels;
  outcomes.insert(outcomes.end(), values.begin(), values.end());
  for (auto outcome = outcomes.begin(); outcome != outcomes.end(); ++outcome) {
    if (is_named({outcomes.begin(), outcome}, *outcome))
      throw InputError(fmt::format("{} is named as a label or a value twice.", *outcome));
  }
  if (!options.action.empty()) outcomes.push_back(options.action);
  for (const std::string& outcome : outcomes) {
    if (is_named(recipe.keep, outcome) || is_named(recipe.item_fields, outcome))
      throw InputError(fmt::format(
          "--keep {} would give the label away.\n  din_score --keep copies it to the output, and needs no flag here.",
          outcome));
  }
  if (recipe.rating.empty() && labels.size() + values.size() > 0) recipe.label = outcomes[0];
  check_recipe(recipe);
}

std::map<std::string, InputRole> ColumnRoles::look_for_numbers(const InitOptions& options) {
  std::map<std::string, InputRole> judged;
  const auto look = [&](InputTable table, const std::string& path, const std::string& key, const Names* only) {
    if (path.empty()) return;
    const Names in_header = names_in(path, recipe.reading(table), {{key}});
    const auto type_of = [&](const std::string& name) {
      const auto found =
          std::ranges::find_if(in_header, [&](const std::string& own) { return names_one_column(own, name); });
      return found != in_header.end() ? type_in_name(*found) : "";
    };
    Names columns = only != nullptr ? *only : in_header;
    std::erase_if(columns, [&](const std::string& name) {
      return judged.contains(name) || is_named(recipe.drop, name) || is_named(recipe.numbers, name) ||
             is_named(recipe.id_columns, name) || type_of(name).starts_with("token");
    });
    for (const std::string& name : columns) {
      if (type_of(name) == "float_seq" && !is_named(recipe.lists, name))
        recipe.tables[table].lists.push_back(name + "= ");
    }
    const FileProfile file = profile_file(path, recipe.reading(table), {{key}}, columns);
    for (const std::string& name : columns) {
      const InputRole& role = judged[name] = judge_column(name, file.columns.at(name), type_of(name));
      if (role.kind == InputRole::kId && !is_named(recipe.lists, name))
        require_numbers_or_ids(name, file.columns.at(name), table);
      if (role.kind == InputRole::kNumber) recipe.numbers.push_back(name);
      if (role.kind == InputRole::kVector) recipe.lists.push_back(name);
    }
  };
  for (const Names* columns : {&recipe.keep, &recipe.item_fields})
    look(kEvents, options.files.events, recipe.user, columns);
  look(kItems, options.files.items, recipe.item_in_catalogue(), nullptr);
  look(kUsers, options.files.users, recipe.user_in_table(), nullptr);
  return judged;
}

std::string ColumnRoles::describe() const {
  std::string text;
  const auto line = [&](const std::string& column, const std::string& role) {
    if (!column.empty()) text += fmt::format("  {:<24}{}\n", column + " ", role);
  };
  line(recipe.user, "the user");
  line(recipe.item, "the item");
  line(recipe.time, "the time");
  line(recipe.rating, fmt::format("a rating: liked from {} on", recipe.min_rating));
  for (const std::string& label : labels) line(label, "a task: 0 or 1");
  for (const std::string& value : values) line(value, "a task: a number");
  line(request, request == "@moment" ? "the request: the items that one user was shown at one time" : "the request");
  line(recipe.weight, "the weight");
  line(action, "the kind of an event, which histories and counters tell apart");
  line(earlier_action, "the kind of an --earlier event, which histories and counters tell apart");
  for (const InputRole& input : inputs) {
    const std::string kind = std::array<std::string, 4>{"an id", "a list of ids", "a number",
                                                        fmt::format("a vector of {} numbers", input.width)}[input.kind];
    line(input.name, fmt::format("{} of the {}{}", kind, std::array{"item", "user", "event"}[input.owner],
                                 input.assumption.empty() ? "" : " (" + input.assumption + ")"));
  }
  return text + left_out;
}

}  // namespace din
