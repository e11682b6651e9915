#include "config/ranking.h"

#include <algorithm>

#include "core/log.h"
#include "metrics/ranking.h"

namespace din {
namespace {

void require_clicks_of_a_log(const Section& model, const Config& config) {
  if (!config.log || config.log->negatives == 0)
    model.refuse("shortlist",
                 "needs a log in which every event is a click.\n  Set data.events and data.negatives, as din_init does "
                 "without --label. data.where can keep the clicks alone.");
  if (!config.schema.weight.empty() || !config.schema.request.empty())
    model.refuse(
        "shortlist",
        "weighs all clicks alike, and compares each with the catalogue.\n  Leave data.weight and data.request out.");
}

/// An item must be the same for all users and at all times, or else it could have no vector of its own.
void require_plain_items(const Section& model, const Config& config) {
  const LogSpec& log = *config.log;
  const Schema& schema = config.schema;
  const auto is_item = [](const ValueSource& source) { return source.from == ValueSource::kItemId; };
  if (log.histories.empty() || log.item_field() < 0 || !is_item(log.singles[schema.first_target(0) + log.item_field()]))
    model.refuse("shortlist", "needs a first history with the item's id as a field and as its target.");
  for (const HistorySpec& history : schema.histories) {
    if (history.retrieval)
      model.refuse("shortlist", fmt::format("reads a whole history, and {} has \"retrieve\".\n  Leave that out.",
                                            quote(history.name)));
    if (history.learns_positions && !config.model.has_ranker())
      log_warning("{}: \"positions\" has no effect in history {}: a shortlist learns them in any case.", config.file,
                  quote(history.name));
  }
  const InputColumns singles = schema.singles();
  for (const CounterSpec& counter : log.counters) {
    for (const ValueSource& key : counter.keys) {
      const auto describes_item = [&](const InputColumn& column) {
        return column.of_item && column.name == key.column.name;
      };
      if (is_item(key) || key.from == ValueSource::kItemAttribute ||
          std::any_of(singles.begin(), singles.end(), describes_item))
        model.refuse(
            "shortlist",
            fmt::format(
                "gives each item one vector, which a counter by {} would change with time.\n  Leave that counter out.",
                quote(key.column.name)));
    }
  }
}

}  // namespace

Monitor read_ranking_monitor(const Section& train, const std::vector<Index>& tops) {
  const Section::Names names = rank_figure_names(tops);
  return {names[train.one_of("monitor", names, 1)]};
}

void read_sampling_correction(const Section& model, bool is_stored, Config& config) {
  if (config.model.shortlist) return model.unused({"sampling_correction"}, "a shortlist's loss is corrected already");
  InputColumns item_ids = config.schema.singles();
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
  if (!config.model.shortlist) return;

  require_clicks_of_a_log(model, config);
  require_plain_items(model, config);
  LogSpec& log = *config.log;
  log.training_negatives = config.model.has_ranker() ? LogSpec::kFromShortlist : LogSpec::kNoNegatives;
  log.ranking_rows = config.report.ranking_rows;
  config.schema.tasks[0].loss = TaskLoss::kSoftmax;
}

}  // namespace din
