#include "score/explanation.h"

#include <algorithm>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "core/errors.h"
#include "core/log.h"
#include "data/negatives.h"

namespace din {
namespace {

/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string text_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",;\"\r\n") == text.npos) return text;
  std::ostringstream cell;
  cell << std::quoted(text, '"', '"');
  return cell.str();
}

}  // namespace

Explanation::Explanation(const LoadedModel& model, Index top)
    : model_(model), schema_(model.config.schema.for_scoring()), top_(top), vocabularies_(model.vocabularies) {
  if (!model.network.outputs().attention.empty()) return;
  const char* cause = model.config.model.type == ModelType::kDnn ? "its type is dnn" : "its cell is gru";
  throw InputError(fmt::format("{}: the model has no attention to show, since {}.\n  Leave --explain out.",
                               model.folder.string(), schema_.histories.empty() ? "it has no history" : cause));
}

Dataset Explanation::as_known(Dataset rows) const {
  rows.for_each_id(schema_, [&](std::size_t table, std::uint32_t& id) {
    if (id > model_.vocabularies[table].size()) id = 0;
  });
  return rows;
}

std::string Explanation::header() const {
  std::string text;
  for (const HistorySpec& history : schema_.histories) {
    for (Index rank = 1; rank <= std::min(top_, history.max_length); ++rank) {
      for (const char* column : {"item", "position", "weight"}) {
        text.append(",").append(text_cell(fmt::format("{}_{}_{}", history.name, column, rank)));
      }
    }
  }
  return text;
}

void Explanation::append_cells(const Dataset& rows, const Scorer::Attention& attention, Index row,
                               std::string& text) const {
  for (std::size_t index = 0; index < schema_.histories.size(); ++index) {
    const HistorySpec& history = schema_.histories[index];
    const Dataset::List& list = rows.lists[index];
    const std::vector<float>& weights = attention[index];
    const std::size_t field = item_field(history, model_.vocabularies);
    std::vector<Index> events(list.length(row));
    std::iota(events.begin(), events.end(), list.offsets[row]);
    const Index shown = std::min(top_, std::ssize(events));
    std::partial_sort(events.begin(), events.begin() + shown, events.end(),
                      [&](Index a, Index b) { return std::pair(weights[a], a) > std::pair(weights[b], b); });
    for (Index rank = 0; rank < shown; ++rank) {
      const Index event = events[rank];
      const std::uint32_t item = list.ids[event * list.fields + field];
      const std::string_view id = item > 0 ? vocabularies_[history.events[field].table].id(item) : "";
      text += fmt::format(",{},{},{}", text_cell(std::string(id)), list.offsets[row + 1] - event, weights[event]);
    }
    text.append(3 * (std::min(top_, history.max_length) - shown), ',');
  }
}

}  // namespace din
