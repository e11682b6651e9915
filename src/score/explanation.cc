#include "score/explanation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "core/log.h"

namespace din {

Explanation::Explanation(const LoadedModel& model, Index top) : schema_(model.config.schema.for_scoring()), top_(top) {
  schema_.histories.resize(model.config.model.of_ranker(schema_.histories).size());
  for (const HistorySpec& history : schema_.histories)
    item_fields_.push_back(item_column(history.events, id_counts(model.tables)));
  if (!model.network.graph().outputs(GraphOutput::kAttention).empty()) return;
  const Config& config = model.config;
  const std::string cause = config.model.encoder.encode ? fmt::format("its {} weighs no events", config.model.type)
                            : config.model.has_ranker() ? "it has no history"
                                                        : "it has no ranker";
  throw InputError(fmt::format("{}: the model has no attention to show, since {}.\n  Leave --explain out.",
                               model.folder.string(), cause));
}

void Explanation::add_columns(ResultColumns& columns) const {
  for (const HistorySpec& history : schema_.histories) {
    for (Index rank = 1; rank <= std::min(top_, history.max_length); ++rank) {
      for (const auto& [name, kind, depth] : ResultColumns{
               {"item", ResultColumn::kText}, {"position", ResultColumn::kInteger}, {"weight", ResultColumn::kFloat}})
        columns.push_back({fmt::format("{}_{}_{}", history.name, name, rank), kind});
    }
  }
}

void Explanation::append_cells(const ModelInput& input, const Scorer::Attention& attention, Index row,
                               std::string& cells) const {
  for (std::size_t index = 0; index < schema_.histories.size(); ++index) {
    const HistorySpec& history = schema_.histories[index];
    const Dataset::List& list = input.rows().lists[index];
    const std::vector<float>& weights = attention[index];
    const Index field = item_fields_[index];
    std::vector<Index> events(list.length(row));
    std::iota(events.begin(), events.end(), list.offsets[row]);
    std::erase_if(events, [&](Index event) { return std::isnan(weights[event]); });
    const Index shown = std::min(top_, std::ssize(events));
    std::partial_sort(events.begin(), events.begin() + shown, events.end(),
                      [&](Index a, Index b) { return std::pair(weights[a], a) > std::pair(weights[b], b); });
    for (Index rank = 0; rank < shown; ++rank) {
      const Index event = events[rank];
      const std::uint32_t item = field >= 0 ? list.ids[event * list.fields + field] : 0;
      PackedCell{item > 0 ? input.dictionaries()[history.events[field].table].id(item) : ""}.append_to(cells);
      append_number(list.offsets[row + 1] - event, cells);
      append_number(weights[event], cells);
    }
    for (Index empty = 3 * (std::min(top_, history.max_length) - shown); empty > 0; --empty)
      PackedCell{}.append_to(cells);
  }
}

}  // namespace din
