#include "config/init/roles.h"

#include "config/init/join_plan.h"
#include "config/recipe/advice.h"
#include "config/recipe/rating_scale.h"
#include "config/recipe/survey.h"
#include "core/log.h"
#include "data/events/spec.h"
#include "data/formats/expressions.h"
#include "data/formats/readers.h"
#include "io/npy.h"

namespace din {

namespace {

void require_no_pipe(const std::string& path) {
  for (const Path& part : list_parts(path)) {
    if (!std::filesystem::is_regular_file(part))
      throw InputError(
          fmt::format("{}: a config names its files, so this cannot be a pipe.\n  Save it as a file.", path));
  }
}

Names names_in(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys) {
  require_no_pipe(path);
  return columns_besides(path, options, keys);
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
  for (const auto& [flag, time, path] :
       {std::tuple("--items", &options.items_time, &files.items), {"--users", &options.users_time, &files.users}}) {
    if (!time->empty() && path->empty()) throw InputError(fmt::format("{0}-time needs {0}.", flag));
  }
  require_no_pipe(files.events);
  look_for_times(options, recipe);
  if (recipe.time == kNoColumn && !(files.history_log + options.items_time + options.users_time + recipe.gap +
                                    options.since + options.valid_from + options.test_from + options.as_of)
                                       .empty())
    throw InputError(fmt::format(
        "{}: the log has no times, so it takes no --earlier, no --gap, and no flag that names a time.", files.events));
  if (recipe.has_history_log) {
    const Names names = names_in(files.history_log, recipe.reading(kHistoryLog), recipe.history_keys(true));
    const std::string wanted = options.action.empty() ? "action" : options.action;
    if (is_named(names, wanted)) earlier_action = wanted;
  }
  const Names in_log = names_in(files.events, recipe.reading(kEvents), recipe.event_keys());
  if (!options.action.empty() &&
      open_records(files.events, recipe.reading(kEvents), {{options.action, false}})->header().has(0))
    action = options.action;
  if (!options.action.empty() && action.empty() && earlier_action.empty())
    throw InputError(
        fmt::format("--action {}: no log has that column.{}", options.action, suggest(options.action, in_log)));

  join = join_by_names(options, *this);
  Names other_roles{request, action, options.clicked, options.recipe.rating, join.event_id};
  for (const auto& [outcome, column] : join.known_at) other_roles.push_back(column);
  for (const Names* columns : {&labels, &values})
    other_roles.insert(other_roles.end(), columns->begin(), columns->end());
  recipe.has_history_log = false;  // The second log's columns are no inputs of their own.
  const SurveyFindings found = survey_files(files, recipe,
                                            {.other_roles = other_roles,
                                             .takes_all_numbers = true,
                                             .items_time = options.items_time,
                                             .users_time = options.users_time});
  left_out = found.left_out;

  Names taken = other_roles;
  taken.insert(taken.end(), {recipe.user, recipe.item, recipe.time, recipe.weight, earlier_action});
  const auto add = [&](const Names& columns, InputRole::Owner owner, bool is_in_log) {
    for (const std::string& name : columns) {
      if (!is_in_log && is_named(taken, name)) {
        left_out += fmt::format("  {:<24}left out of the {}' table: another column has that name\n", name + " ",
                                owner == InputRole::kOfItem ? "items" : "users");
        continue;
      }
      inputs.emplace_back(name, found.reading_of(name, recipe), owner, is_in_log);
      taken.push_back(name);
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
  InputRole& role = inputs.emplace_back(kVectorColumn);
  role.kind = InputRole::kVector;
  if (Path(path).extension() == ".npy") {
    role.width = NpyMatrix(path).width();
    return;
  }
  const ReadOptions options{.usual_format = "csv"};
  const std::vector<WantedColumn> key{{recipe.item_in_catalogue()}};
  for (const auto& [name, found] : profile_file(path, options, key, names_in(path, options, key)).columns) {
    const ColumnReading judged = judge_column(name, found);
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

std::string ColumnRoles::describe() const {
  std::string text;
  const auto line = [&](const std::string& column, const std::string& role) {
    if (!column.empty()) text += fmt::format("  {:<24}{}\n", column + " ", role);
  };
  line(recipe.user, "the user");
  line(recipe.item, "the item");
  if (recipe.time != kNoColumn) line(recipe.time, "the time");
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
