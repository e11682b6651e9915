#include "config/init/init.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/config.h"
#include "config/init/first_config.h"
#include "config/init/history_facts.h"
#include "config/init/join_plan.h"
#include "config/model_files.h"
#include "config/recipe/giveaways.h"
#include "config/recipe/rating_scale.h"
#include "core/log.h"
#include "data/events/row_choice.h"
#include "data/events/rows.h"
#include "io/drafts.h"

namespace din {

namespace {

/// Gives a line to each entry of what is too long for one.
std::string laid_out(const Json& json, std::size_t indent = 0, bool may_break = true) {
  constexpr std::size_t kLineWidth = 110;
  if (!json.is_structured()) return json.dump();
  if (may_break && indent > 0) {
    if (std::string flat = laid_out(json, indent, false); indent + flat.size() <= kLineWidth) return flat;
  }
  Names entries;
  for (const auto& [key, value] : json.items())
    entries.push_back((json.is_object() ? Json(key).dump() + ": " : "") + laid_out(value, indent + 2, may_break));
  const std::string_view brackets = json.is_object() ? "{}" : "[]";
  const std::string end = may_break ? "\n" + std::string(indent, ' ') : "";
  const std::string start = may_break ? end + "  " : "";
  return fmt::format("{}{}{}{}{}", brackets[0], start, fmt::join(entries, may_break ? "," + start : ", "), end,
                     brackets[1]);
}

Config checked_config(const Json& json, const std::string& file) {
  const Path folder = Path(file).parent_path();
  try {
    return load_config({.file = file, .data_dir = folder.empty() ? "." : folder.string(), .text = json.dump()});
  } catch (const Json::type_error&) {
    throw InputError("a flag's value is not UTF-8 text.");
  }
}

void require_free_name(const InitOptions& options) {
  const LogFiles& files = options.files;
  if (std::filesystem::exists(options.output) && !options.force) refuse_taken_path(options.output);
  require_replaceable(options.output,
                      {files.events, files.items, files.users, files.history_log, options.item_vectors});
}

/// Returns the kinds of event in a log's column, the most frequent first.
Names frequent_actions(const EventStore& store, LogKind kind, const std::string& column) {
  constexpr std::size_t kMostActions = 6;
  if (column.empty()) return {};
  const EventTable& log = store.log(kind);
  const WordReader action = store.reader({ValueSource::kLine, {column}}, log);
  std::vector<Index> counts(action.dictionary->size() + 1);
  for (Index event = 0; event < log.size(); ++event) ++counts[action(log.line(event))];
  std::vector<std::pair<Index, std::string>> ranked;
  for (Index code = 1; code < std::ssize(counts); ++code) {
    if (counts[code] > 0) ranked.emplace_back(-counts[code], action.dictionary->id(code));
  }
  std::sort(ranked.begin(), ranked.end());
  Names actions;
  for (const auto& [count, name] : std::span(ranked).first(std::min(ranked.size(), kMostActions)))
    actions.push_back(name);
  return actions;
}

Index count_ids_in(const WordReader& column, bool is_list) {
  if (!is_list) return column.dictionary->size();
  Vocabulary ids;
  for (Index list = 1; list <= column.dictionary->size(); ++list)
    for_ids_of_list(column.dictionary->id(list), [&](std::string_view id) { ids.code_of(id); });
  return ids.size();
}

double share_of_new_ids(const WordReader& column, const ChosenRows& rows) {
  std::vector<bool> is_known(column.dictionary->size() + 1);
  is_known[0] = true;
  for (Index row = 0; row < rows.starts[kValid]; ++row) is_known[column(rows.lines.line(row))] = true;
  double unknown = 0;
  for (Index row = rows.starts[kValid]; row < rows.starts[kTest]; ++row)
    unknown += is_known[column(rows.lines.line(row))] ? 0 : 1;
  return unknown / static_cast<double>(rows.starts[kTest] - rows.starts[kValid]);
}

LogFacts facts_of(const EventStore& store, const Schema& schema, const ColumnRoles& roles, const ChosenRows& rows,
                  ThreadPool& pool) {
  const EventTable& log = store.log(kMainLog);
  LogFacts facts{.training_rows = rows.starts[kValid], .has_real_times = store.has_dates()};
  facts.is_split_by_time = rows.is_split_by_time;
  facts.trains_on_whole_days =
      seconds_between(rows.lines.time(0), rows.lines.time(facts.training_rows - 1)) >= 2 * 86'400;
  for (const ValueSource& source : store.spec().row_features) {
    if (source.column.kind == StoredColumn::kId)
      facts.new_shares[source.column.name] = share_of_new_ids(store.reader(source, log), rows);
    if (source.column.has_codes())
      facts.id_counts[source.column.name] =
          count_ids_in(store.reader(source, log), source.column.kind == StoredColumn::kList);
  }
  for (const std::string& value : roles.values) {
    const WordReader number = store.reader({ValueSource::kLine, {value, StoredColumn::kNumber}}, log);
    bool is_negative = false;
    for (Index event = 0; event < log.size(); ++event) is_negative |= number_in(number(log.line(event))) < 0;
    if (is_negative) facts.negative_values.push_back(value);
  }
  if (store.spec().has_shortlist()) facts.repeat_share = share_of_repeats(store, schema, pool);
  facts.actions = frequent_actions(store, kMainLog, roles.action);
  facts.earlier_actions = frequent_actions(store, kEarlierLog, roles.earlier_action);
  return facts;
}

std::string describe_chosen(const EventStore& store, const ChosenRows& rows, const LogFacts& facts, Index training_rows,
                            const std::string& encoder) {
  const EventTable& log = store.log(kMainLog);
  std::string text;
  for (const Split split : kSplits)
    text += fmt::format("  {:<6}{:>11} rows\n", kSplitNames[split],
                        split == kTrain ? training_rows : rows.starts[split + 1] - rows.starts[split]);
  if (store.spec().has_shortlist()) {
    text += fmt::format("  {} the catalogue's {} items\n",
                        store.spec().negatives > 0 ? "every event is a click, so the model ranks"
                                                   : "the shortlist learns from the first label, and searches",
                        store.catalogue_size());
    text += fmt::format("  {:.0f}% of the clicks repeat an item, so {}\n", 100 * facts.repeat_share,
                        facts.has_repeat_clicks() ? "users come back to items, and a repeat counts as a hit"
                                                  : "users want new items, and the figures leave seen ones out");
    text += fmt::format("  {}\n", encoder);
  }
  text += facts.has_real_times
              ? fmt::format("  from {} to {}\n", time_text(log.time(0)), time_text(log.time(log.size() - 1)))
          : store.spec().logs[kMainLog].is_unordered()
              ? "  the log has no times, so a row's history is its user's other training events\n"
              : "  the times are taken for places in a sequence, so there are no counters and no ages\n";
  if (store.kept_repeats() > 0)
    text += fmt::format("  {} lines repeat another, and stay in its split; --drop-repeats would count them once\n",
                        store.kept_repeats());
  return text + fmt::format("  {}\n", rows.split) + store.describe_dropped();
}

}  // namespace

std::string write_first_config(const InitOptions& options, const ImproveConfig& improve) {
  require_free_name(options);
  gap_of_flag(options.recipe.gap);
  const std::array paths{options.files.events, options.files.items, options.files.users, options.files.history_log};
  for (const auto& [table, flag, prefix] : kInitFiles)
    options.recipe.tables[table].require_file(paths[table], flag, prefix);
  ColumnRoles roles(options);
  if (options.skips_ranker && !roles.recipe.samples_negatives())
    throw InputError(
        "--no-ranker is for a log without outcomes, since only a ranker can learn those.\n  Leave it out.");
  if (options.adds_shortlist && roles.labels.empty() && !roles.values.empty())
    throw InputError("--shortlist learns from the rows whose first label is 1.\n  Add a --label.");
  if (const Names kinds{"pooling", "sequence"};
      !options.encoder.empty() && std::ranges::count(kinds, options.encoder) == 0)
    throw InputError(fmt::format("--encoder cannot be {}.{}", quote(options.encoder), suggest(options.encoder, kinds)));
  if (!options.encoder.empty() && !roles.recipe.samples_negatives() && !options.adds_shortlist)
    throw InputError("--encoder is for a shortlist.\n  Add --shortlist, or leave it out.");
  if (options.encoder == "sequence" && roles.recipe.time == kNoColumn)
    throw InputError(
        "--encoder sequence learns from the order of events, and the log has no times.\n  Name their column with "
        "--time.");
  if (const Path folder = Path(options.output).parent_path(); !folder.empty()) make_folder(folder);

  ThreadPool pool(available_cores());
  Config trial;
  std::optional<EventStore> read;
  // Each reading may show that more lines belong together, or fewer.
  for (JoinSpec join = roles.join; !read || join != roles.join; join = join_by_lines(options, roles, *read)) {
    roles.join = join;
    trial = checked_config(first_config(options, roles, {.negative_values = roles.values}), options.output);
    read.emplace(*trial.log, pool);
  }
  const EventStore& store = *read;
  roles.join.windows.insert(store.windows().begin(), store.windows().end());
  for (const std::string& outcome : roles.join.by_user_and_item) roles.join.windows.emplace(outcome, kSecond);
  require_one_scale(store, roles.recipe);
  const ChosenRows rows = choose_rows(store, trial.schema, pool);
  require_validation_rows(store, rows);
  LogFacts facts = facts_of(store, trial.schema, roles, rows, pool);
  if (store.spec().has_shortlist() && reason_to_pool(options, roles).empty())
    measure_histories(store, trial.schema, rows, facts);
  Json config = first_config(options, roles, facts);
  const Config chosen = checked_config(config, options.output);
  require_no_giveaway(trial.schema, trial.data.known_before, store, rows);
  // The rows of the trial had room for a ranker's negatives.
  const bool loses_ranker = trial.model.has_ranker() && !chosen.model.has_ranker();
  const Index training_rows = facts.training_rows / (loses_ranker ? 1 + chosen.log->negatives : 1);
  const std::string improvement = improve ? improve(config) : "";
  write_file(options.output, laid_out(config) + "\n");
  return fmt::format("columns\n{}rows\n{}{}{}next\n  din_train --config {} --output run\n", roles.describe(),
                     describe_join(roles.join),
                     describe_chosen(store, rows, facts, training_rows, choose_encoder(options, roles, facts).second),
                     improvement, options.output);
}

}  // namespace din
