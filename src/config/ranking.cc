#include "config/ranking.h"

#include <algorithm>

#include "core/log.h"
#include "metrics/ranking.h"

namespace din {
namespace {

void require_clicks_of_a_log(const Section& model, const Config& config) {
  const Schema& schema = config.schema;
  if (!config.log)
    model.refuse("shortlist", "needs a log, whose catalogue it searches.\n  Set data.events, as din_init does.");
  if (!config.model.shortlist->is_beside_tasks) {
    if (schema.weight.empty() && schema.request.empty()) return;
    model.refuse("shortlist",
                 "weighs all clicks alike in a log without labels, and compares each with the catalogue.\n  Leave "
                 "data.weight and data.request out.");
  }
  if (!config.model.has_ranker())
    model.refuse("type",
                 "is \"shortlist\", which needs a log in which every event is a click.\n  Set data.negatives. With "
                 "labels, put model.shortlist beside another type.");
  if (const Task& task = schema.tasks[schema.click_task]; task.predicts_number())
    model.refuse(
        "shortlist",
        fmt::format("learns from the rows whose first label is 1, and {} is a number.\n  Add a task of 0 and 1.",
                    quote(task.label)));
}

/// An item must be the same for all users and at all times, or else it could have no vector of its own.
void require_plain_items(const Section& model, const Config& config) {
  const LogSpec& log = *config.log;
  const Schema& schema = config.schema;
  const auto is_item = [](const ValueSource& source) { return source.from == ValueSource::kItemId; };
  const Index first = config.model.shortlist->first_history;
  if (log.histories.empty() || log.item_field() < 0 ||
      !is_item(log.row_features[schema.first_target(first) + log.item_field()]))
    model.refuse("shortlist", "needs a first history with the item's id as a field and as its target.");
  if (config.model.shortlist->sequence && schema.histories[first].max_length > SequenceSpec::kLongestHistory)
    model.refuse("shortlist",
                 fmt::format("has a sequence encoder, which reads at most {} events.\n  Lower the max_length of {}.",
                             SequenceSpec::kLongestHistory, quote(schema.histories[first].name)));
  for (const HistorySpec& history : std::span(schema.histories).subspan(first)) {
    if (history.retrieval)
      model.refuse("shortlist", fmt::format("reads a whole history, and {} has \"retrieve\".\n  Leave that out.",
                                            quote(history.name)));
    if (history.learns_positions && !config.model.has_ranker())
      log_warning("{}: \"positions\" has no effect in history {}: a shortlist learns them in any case.", config.file,
                  quote(history.name));
  }
  // A ranker's negatives are drawn as training goes, so nothing could count their past.
  for (const InputColumn& column : schema.features) {
    if (config.model.shortlist->is_beside_tasks || (!column.counts_by_item && !column.forest)) continue;
    model.refuse(
        "shortlist",
        fmt::format(
            "gives each item one vector, which {} would change with the time or the user.\n  Leave that feature out.",
            column.forest ? "a forest" : column.family));
  }
}

}  // namespace

Monitor read_ranking_monitor(const Section& train, const std::vector<Index>& tops) {
  const Section::Names names = rank_figure_names(tops);
  return {names[train.one_of("monitor", names, 1)]};
}

void read_sampling_correction(const Section& model, bool is_stored, Config& config) {
  if (config.model.shortlist) return model.unused({"sampling_correction"}, "a shortlist's loss is corrected already");
  InputColumns item_ids = config.schema.row_features();
  std::erase_if(item_ids, [](const InputColumn& column) { return !column.of_item || column.kind != InputColumn::kId; });
  const bool ranks_items = !are_named(config.schema.tasks) && !item_ids.empty();
  const auto has_one_part = [&](const InputColumn& column) { return config.tables[column.table].parts == 1; };
  const bool corrects_by_default =
      config.has_drawn_negatives && !is_stored && ranks_items && std::ranges::all_of(item_ids, has_one_part);
  config.names_sampling_correction = model.has("sampling_correction");
  if (!config.names_sampling_correction && !corrects_by_default) return;
  config.model.sampling_correction = model.number("sampling_correction", kUsualSamplingCorrection, {.most = 4});
  if (config.model.sampling_correction > 0 && !ranks_items)
    model.refuse("sampling_correction",
                 "is for a model of one click, with a column of the item's id.\n  Leave \"tasks\" out, and give that "
                 "column a history or \"of_item\": true.");
}

void finish_ranking(const Section& model, Config& config) {
  if (config.log && config.log->has_repeat_clicks && config.log->negatives == 0 && !config.model.shortlist)
    log_warning("{}: \"data.repeat_clicks\" has no effect: the model has neither a shortlist nor drawn negatives.",
                config.file);
  if (!config.model.shortlist) return;

  require_clicks_of_a_log(model, config);
  LogSpec& log = *config.log;
  log.shortlist_history = config.model.shortlist->first_history;
  require_plain_items(model, config);
  log.ranking_rows = config.report.ranking_rows;
  if (config.model.shortlist->is_beside_tasks) return;
  log.training_negatives = config.model.has_ranker() ? LogSpec::kFromShortlist : LogSpec::kNoNegatives;
  config.schema.tasks[0].loss = TaskLoss::kSoftmax;
}

}  // namespace din
