#include "config/init/join_plan.h"

#include <fmt/ranges.h>

#include <cmath>

#include "config/recipe/survey.h"
#include "core/log.h"
#include "data/formats/nested.h"
#include "data/formats/readers.h"
#include "metrics/metrics.h"

namespace din {
namespace {

/// Returns for each label how well it is told by how lately its user and item had a line without any, or nothing for
/// too few lines. If outcomes have lines of their own, a model would learn nothing but that.
std::vector<std::optional<double>> aucs_of_following(const EventTable& log, const std::vector<WordReader>& labels) {
  constexpr Index kSampledLines = 100'000;
  constexpr Index kFewestOfAClass = 10;
  const auto is_set = [&](const WordReader& label, Index event) { return number_in(label(log.line(event))) > 0; };
  // Some users' lines, by item and time. At one time, an impression comes before its outcome.
  std::vector<std::tuple<std::uint32_t, std::uint32_t, Time, bool, Index>> lines;
  const auto stride = static_cast<std::uint32_t>(1 + log.size() / kSampledLines);
  for (Index event = 0, count = log.size(); event < count && std::ssize(lines) < 4 * kSampledLines; ++event) {
    if ((log.user(event) - log.user(0)) % stride != 0) continue;
    const bool has_outcome = std::ranges::any_of(labels, [&](const WordReader& label) { return is_set(label, event); });
    lines.emplace_back(log.user(event), log.item(event), log.time(event), has_outcome, event);
  }
  std::ranges::sort(lines);
  std::vector<std::optional<double>> areas;
  for (const WordReader& label : labels) {
    std::vector<float> nearness;
    std::vector<float> classes;
    Index shown = -1;
    for (const auto& [user, item, time, has_outcome, event] : lines) {
      const bool follows = shown >= 0 && log.user(shown) == user && log.item(shown) == item;
      if (!has_outcome || is_set(label, event)) {
        nearness.push_back(follows ? static_cast<float>(-seconds_between(log.time(shown), time)) : -INFINITY);
        classes.push_back(has_outcome ? 1 : 0);
      }
      if (!has_outcome) shown = event;
    }
    const Index hits = std::ranges::count(classes, 1.0F);
    areas.push_back(std::min(hits, std::ssize(classes) - hits) >= kFewestOfAClass ? auc_of(nearness, classes)
                                                                                  : std::nullopt);
  }
  return areas;
}

}  // namespace

void look_for_times(const InitOptions& options, Recipe& recipe) {
  if (recipe.time == "none") recipe.time = kNoColumn;
  if (options.is_given("--time")) return;
  const std::string& path = options.files.events;
  std::vector<WantedColumn> keys = recipe.event_keys();
  keys.back().required = false;
  const Header header = open_records(path, recipe.reading(kEvents), keys)->header();
  if (header.has(EventLines::kTime) || header.names.empty()) return;
  Names columns = columns_besides(path, recipe.reading(kEvents), keys);
  for (const auto& [name, is_in_list] : header.paths) {
    if (!is_in_list) columns.push_back(name);
  }
  Names found;
  for (const auto& [name, profile] : profile_file(path, recipe.reading(kEvents), keys, columns).columns) {
    if (holds_dates(profile, recipe.time_format))
      found.insert(found.begin(), name);
    else if (may_hold_times(name, profile))
      found.push_back(name);
  }
  if (!found.empty()) {
    throw InputError(fmt::format(
        "{0}: the column \"time\" is missing, and {1} may hold the times.\n  If so, add --time {2}.\n  If the log has "
        "none, add --time none.",
        path, quote(found[0]), found[0]));
  }
  recipe.time = kNoColumn;
}

JoinSpec join_by_names(const InitOptions& options, const ColumnRoles& roles) {
  const Recipe& recipe = roles.recipe;
  const std::string& path = options.files.events;
  const ReadOptions read = recipe.reading(kEvents);
  Names taken{recipe.user, recipe.item, recipe.time, recipe.weight, roles.request, roles.action};
  for (const Names* columns : {&roles.labels, &roles.values, &recipe.keep, &recipe.item_fields})
    taken.insert(taken.end(), columns->begin(), columns->end());
  const Header header = open_records(path, read, recipe.event_keys())->header();
  const auto is_spare = [&](const std::string& column) {
    const bool may_be_there = is_named(header.names, column) || place_of_path(header, column) >= 0;
    return may_be_there && !is_named(taken, column) && open_records(path, read, {{column, false}})->header().has(0);
  };
  JoinSpec join;
  if (options.keeps_lines_apart && !options.event_id.empty())
    throw InputError("--event-id joins lines, and --no-join forbids that.\n  Keep one.");
  if (!options.event_id.empty()) open_records(path, read, {{options.event_id}});
  if (!options.keeps_lines_apart) {
    join.event_id = options.event_id.empty() && is_spare(kPostedEventId) ? kPostedEventId : options.event_id;
    if (!roles.labels.empty() && !roles.request.starts_with('@')) join.request = roles.request;
  }

  Names outcomes = roles.labels;
  outcomes.insert(outcomes.end(), roles.values.begin(), roles.values.end());
  if (!recipe.rating.empty()) outcomes.push_back(recipe.rating);
  // A rating and the label that is made from it come together.
  const auto for_outcomes_of = [&](const std::string& name, const auto& visit) {
    const bool is_rating = !recipe.rating.empty() && is_named({recipe.rating, roles.labels[0]}, name);
    for (const std::string& outcome : outcomes) {
      if (is_rating ? is_named({recipe.rating, roles.labels[0]}, outcome) : names_one_column(outcome, name))
        visit(outcome);
    }
  };
  const auto for_settings = [&](const char* flag, const Names& settings, const char* form, const auto& visit) {
    for (const std::string& setting : settings) {
      const std::size_t equals = setting.find('=');
      const std::string name = setting.substr(0, equals);
      if (equals == setting.npos || equals + 1 == setting.size())
        throw InputError(fmt::format("{} is {}, and must have the form LABEL={}.", flag, quote(setting), form));
      if (!is_named(outcomes, name))
        throw InputError(
            fmt::format("{} {}: {} is no label or value.{}", flag, setting, quote(name), suggest(name, outcomes)));
      for_outcomes_of(name, [&](const std::string& outcome) { visit(outcome, setting.substr(equals + 1)); });
    }
  };
  for_settings("--known-at", options.known_at, "COL",
               [&](const auto& outcome, const std::string& column) { join.known_at[outcome] = column; });
  for_settings("--window", options.windows, "DURATION", [&](const auto& outcome, const std::string& text) {
    const std::optional<Time> window = parse_duration(text);
    if (!window)
      throw InputError(
          fmt::format("--window has {}, which is no duration.\n  Write it as 90s, 10m, 2h or 7d.", quote(text)));
    join.windows[outcome] = *window;
  });
  for (const std::string& name : outcomes) {
    std::string column;
    for (const char* suffix : {"_time", " time", "Time", "_timestamp", "_ts", "_at"}) {
      if (column.empty() && recipe.time != kNoColumn && !join.known_at.contains(name) && is_spare(name + suffix))
        column = name + suffix;
    }
    if (column.empty()) continue;
    // Beside dates, small numbers are durations, as in play_time.
    const FileProfile file = profile_file(path, read, recipe.event_keys(), {column, recipe.time});
    const ColumnProfile& found = file.columns.at(column);
    if (found.cells == 0 || holds_dates(found, recipe.time_format) ||
        !holds_dates(file.columns.at(recipe.time), recipe.time_format))
      for_outcomes_of(name, [&](const std::string& outcome) { join.known_at.emplace(outcome, column); });
  }
  return join;
}

JoinSpec join_by_lines(const InitOptions& options, const ColumnRoles& roles, const EventStore& store) {
  JoinSpec join = roles.join;
  const EventTable& log = store.log(kMainLog);
  const Join::Counts& counts = store.join_counts();
  if (!join.event_id.empty() && 100 * counts.shared_ids > log.size() + counts.joined) {
    if (!options.event_id.empty())
      throw InputError(
          fmt::format("{}: {} lines share their {} with another user, so it names no impression.\n  Name "
                      "another column, or leave --event-id out.",
                      options.files.events, counts.shared_ids, join.event_id));
    log_info("different users share their {}, so no lines are joined by it", join.event_id);
    join.event_id.clear();
    return join;
  }
  if (options.keeps_lines_apart || roles.labels.empty()) return join;
  std::vector<WordReader> labels;
  for (const std::string& label : roles.labels)
    labels.push_back(store.reader({ValueSource::kLine, {label, StoredColumn::kFlag}}, log));
  const std::vector<std::optional<double>> areas = aucs_of_following(log, labels);
  // Once one outcome has lines of its own, less evidence will do for the rarer ones, of which many have no impression.
  constexpr double kClearAuc = 0.7;
  constexpr double kLikelyAuc = 0.55;
  const bool has_own_lines = roles.recipe.time != kNoColumn && std::ranges::max(areas) >= kClearAuc;
  for (std::size_t at = 0; at < labels.size(); ++at) {
    const std::string& label = roles.labels[at];
    if (has_own_lines && areas[at].value_or(1) >= kLikelyAuc && !is_named(join.by_user_and_item, label))
      join.by_user_and_item.push_back(label);
    const bool comes_apart = counts.joined > 0 || join.known_at.contains(label) || !join.by_user_and_item.empty();
    bool has_zero = !comes_apart || is_named(join.zero_if_blank, label);
    for (Index event = 0; event < log.size() && !has_zero; ++event)
      has_zero = number_in(labels[at](log.line(event))) == 0;
    if (!has_zero) join.zero_if_blank.push_back(label);
  }
  if (roles.join.by_user_and_item.empty() && !join.by_user_and_item.empty())
    join.by_user_and_item.insert(join.by_user_and_item.end(), roles.values.begin(), roles.values.end());
  return join;
}

std::string describe_join(const JoinSpec& join) {
  std::string text;
  if (!join.event_id.empty()) text += fmt::format("  lines with the same {} are one impression\n", join.event_id);
  if (!join.request.empty())
    text += fmt::format("  lines with the same {} and item are one impression\n", join.request);
  if (!join.by_user_and_item.empty())
    text += fmt::format("  a line with {} joins the last impression of its user and item; --no-join says otherwise\n",
                        fmt::join(join.by_user_and_item, " or "));
  for (const std::string& label : join.zero_if_blank)
    text += fmt::format("  {} is 0 wherever no line sets it\n", label);
  for (const auto& [outcome, column] : join.known_at)
    text += fmt::format("  {} is known from {} on\n", outcome, column);
  for (const auto& [outcome, window] : join.windows)
    text += fmt::format("  {} may take {}; --window says otherwise\n", outcome, window_text(window));
  return text;
}

std::string window_text(Time window) {
  constexpr Time kFewestUnits = 10;
  for (const auto& [seconds, name] : {std::pair(86'400, "d"), {3'600, "h"}, {60, "m"}}) {
    const Time unit = seconds * kSecond;
    if (window >= unit && (window % unit == 0 || window >= kFewestUnits * unit))
      return fmt::format("{}{}", ceil_div(window, unit), name);
  }
  return fmt::format("{}s", ceil_div(window, kSecond));
}

}  // namespace din
