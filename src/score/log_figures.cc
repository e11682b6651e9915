#include "score/log_figures.h"

#include <cmath>

#include "data/events/records.h"
#include "data/events/row_choice.h"
#include "score/click_ranks.h"
#include "score/file_metrics.h"
#include "score/scorer.h"

namespace din {
namespace {

Metrics measure_records(const LoadedModel& model, const OpenRecords& open, const Schema& schema, ThreadPool& pool) {
  ModelInput input(model, open, schema, {.needs_labels = false, .keeps_groups = true}, pool);
  require_labels(input, "evaluating");
  Scorer scorer(model.weights, pool);
  FileMetrics metrics(input.plan());
  while (input.read())
    metrics.add(FileMetrics::labelled_rows(input.rows(), scorer.predict(input.rows(), input.maps())));
  return metrics.figures(model.weights.label_deviations());
}

/// Returns by user whether some label is 1 in one of the rows and 0 in another. No other user counts for a GAUC.
std::vector<bool> find_users_with_both_classes(const EventStore& store, const Tasks& tasks, const EventTable& lines,
                                               Index first, Index end) {
  std::vector<bool> has_both(store.users().size() + 1);
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    if (tasks[task].predicts_number()) continue;
    const WordReader word = store.reader(store.spec().labels[task], lines);
    std::vector<float> first_labels(has_both.size(), NAN);
    for (Index row = first; row < end; ++row) {
      const float label = number_in(word(lines.line(row)));
      float& before = first_labels[lines.user(row)];
      if (std::isnan(before)) before = label;
      if (std::islessgreater(before, label)) has_both[lines.user(row)] = true;
    }
  }
  return has_both;
}

/// A large split gives the rows of a sample of its users.
EventTable lines_at_one_time(const EventStore& store, const Tasks& tasks, const ChosenRows& rows, Split split) {
  constexpr Index kAboutMostRows = 100'000;
  const Index first = rows.starts[split];
  const Index end = rows.starts[split + 1];
  const auto one_in = static_cast<std::uint64_t>(std::max<Index>(ceil_div(end - first, kAboutMostRows), 1));
  const std::vector<bool> counts = find_users_with_both_classes(store, tasks, rows.lines, first, end);
  std::vector<Index> chosen;
  for (Index row = first; row < end; ++row) {
    const std::uint32_t user = rows.lines.user(row);
    if (counts[user] && stable_hash(store.users().id(user)) % one_in == 0) chosen.push_back(row);
  }
  EventTable lines(rows.lines.columns);
  lines.absent = rows.lines.absent;
  lines.words = {chosen.size() * lines.width, {}};
  std::vector<Time> first_times(store.users().size() + 1, kEndOfTime);
  for (Index at = 0; at < lines.size(); ++at) {
    std::copy_n(rows.lines.line(chosen[at]), lines.width, lines.line(at));
    Time& time = first_times[lines.user(at)];
    time = std::min(time, lines.time(at));
    std::memcpy(lines.line(at), &time, sizeof time);
  }
  return lines;
}

}  // namespace

Metrics measure_pairs(const LoadedModel& model, const LogScoring& log, ThreadPool& pool) {
  const Config& config = model.config;
  if (!config.log || config.log->negatives == 0)
    return measure_records(model, log_opener(log, {}, {}, {}, config, pool), config.schema.for_scoring(), pool);
  const std::vector<Index>& tops = config.report.tops;
  const ClickRanks clicks =
      rank_clicks({.top = std::ranges::max(tops), .log = log}, model, !config.log->has_repeat_clicks, pool);
  return {.of_catalogue = rank_figures(clicks.ranks, tops)};
}

Metrics measure_at_one_time(const LoadedModel& model, LogSpec spec, Split split, ThreadPool& pool) {
  Schema schema = model.config.schema.for_scoring();
  schema.group = spec.logs[kMainLog].keys[EventLines::kUser];
  spec.group = spec.use(kMainLog, {schema.group});
  spec.cache.keeps = false;
  const std::string name = spec.logs[kMainLog].path.string();
  const auto store = std::make_shared<EventStore>(std::move(spec), pool);
  const EventTable lines = lines_at_one_time(*store, schema.tasks, choose_rows(*store, schema, pool), split);
  if (lines.size() == 0) return {};
  const auto rows = std::make_shared<RowsOfLog>(RowsOfLog(name, store, schema, {}, lines, {}, {}, pool));
  return measure_records(model, records_of(rows, 0, lines.size()), schema, pool);
}

}  // namespace din
