#include "train/losses.h"

#include <algorithm>

namespace din {

LossList::LossList(const Graph& graph) {
  for (const Objective::Role role : {Objective::kTask, Objective::kHelper}) {
    for (const Objective& objective : graph.objectives()) {
      if (objective.role == role && entry_of(objective) == size()) entries_.push_back(objective);
    }
  }
}

std::size_t LossList::entry_of(const Objective& objective) const {
  const auto is_it = [&](const Objective& own) { return own.name == objective.name && own.role == objective.role; };
  return std::ranges::find_if(entries_, is_it) - entries_.begin();
}

LossFigures LossList::figures(const Losses& now, const Losses& before) const {
  LossFigures figures;
  for (std::size_t at = 0; at < size(); ++at) {
    const Objective& entry = entries_[at];
    const double mean = (now.sum(at) - before.sum(at)) / (now.rows - before.rows);
    if (entry.role == Objective::kHelper) {
      figures.helpers.emplace_back(entry.name + "_loss", mean);
      continue;
    }
    figures.total += entry.weight * mean;
    if (!entry.name.empty()) figures.tasks.emplace_back(entry.name, mean);
  }
  return figures;
}

}  // namespace din
