#include "update/gate.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <cmath>

#include "metrics/comparison.h"
#include "metrics/figures.h"
#include "metrics/predictions.h"

namespace din {
namespace {

/// The places of one row, or of one ranked click, with each of the two models.
using RowPairs = std::vector<std::array<Index, 2>>;

/// `key_of(model, place)` identifies each of `counts[model]` entries. Resampling takes long, so many are thinned out.
template <class KeyOf>
RowPairs pair_up(std::array<Index, 2> counts, const KeyOf& key_of) {
  constexpr Index kMostPairs = 100'000;
  const std::uint64_t stride = std::min(counts[0], counts[1]) / kMostPairs + 1;
  absl::flat_hash_map<std::uint64_t, Index> places;
  for (Index place = 0; place < counts[1]; ++place) {
    if (key_of(1, place) % stride == 0) places.emplace(key_of(1, place), place);
  }
  RowPairs pairs;
  for (Index place = 0; place < counts[0]; ++place) {
    if (const auto found = places.find(key_of(0, place)); found != places.end())
      pairs.push_back({place, found->second});
  }
  return pairs;
}

void heed(const std::string& prefix, const std::string& name, const Difference& difference, bool decides,
          GateResult& result) {
  result.differences[prefix + name] = {
      {"difference", difference.second - difference.first}, {"low", difference.low}, {"high", difference.high}};
  if (!difference.is_clear()) return;
  // A candidate is scored in the midst of its pass, where it is a little noisier than at the end.
  const double margin = name == "auc" ? 0.002 : (name.starts_with("ndcg") ? 0.03 : 0.005) * difference.first;
  const bool has_risen = difference.low > 0;
  // Many calls each test several figures, so the interval is made half as wide again: some three standard errors.
  if ((has_risen ? difference.low : -difference.high) <= margin + (difference.high - difference.low) / 4) return;
  const bool is_better = has_risen == is_more_better(name);
  std::string& text = is_better ? result.better : result.worse;
  if (text.empty() && (decides || !is_better))
    text = fmt::format("{}{}, {:.4f} against {:.4f}", prefix, name, difference.second, difference.first);
}

void compare_one_task(const std::array<const ScoredNewRows*, 2>& models, std::array<Index, 2> tasks,
                      const RowPairs& pairs, ThreadPool& pool, GateResult& result) {
  const Task& task = models[0]->tasks[tasks[0]];
  std::array<std::vector<float>, 2> values;
  std::vector<float> labels;
  std::vector<std::uint64_t> users;
  for (const std::array<Index, 2>& rows : pairs) {
    if (std::isnan(models[0]->label(rows[0], tasks[0]))) continue;
    labels.push_back(models[0]->label(rows[0], tasks[0]));
    users.push_back(models[0]->rows.users[rows[0]]);
    for (std::size_t model = 0; model < 2; ++model) {
      const float prediction = models[model]->prediction(rows[model], tasks[model]);
      values[model].push_back(task.predicts_number() ? score_of(models[model]->tasks[tasks[model]], prediction)
                                                     : prediction);
    }
  }
  if (labels.empty()) return;
  const Comparison comparison =
      (task.predicts_number() ? compare_numbers : compare_logits)(values[0], values[1], labels, users, pool);
  const bool has_probabilities = task.loss == TaskLoss::kLogistic && models[1]->tasks[tasks[1]].loss == task.loss;
  for (std::size_t at = 0; at < comparison.names.size(); ++at) {
    const std::string& name = comparison.names[at];
    if (comparison.figures[at] && (name == "auc" || name == "mae" || (name == "logloss" && has_probabilities)))
      heed(models[0]->name_of(tasks[0]) + ".", name, *comparison.figures[at], tasks[0] == 0, result);
  }
}

void compare_ranks(const std::array<const ScoredNewRows*, 2>& models, ThreadPool& pool, GateResult& result) {
  const RowPairs pairs =
      pair_up({std::ssize(models[0]->clicks), std::ssize(models[1]->clicks)},
              [&](std::size_t model, Index click) { return models[model]->key(models[model]->clicks[click]); });
  if (pairs.empty()) return;
  std::array<Ranks, 2> ranks;
  std::vector<std::uint64_t> users;
  for (const std::array<Index, 2>& clicks : pairs) {
    users.push_back(models[0]->rows.users[models[0]->clicks[clicks[0]]]);
    for (std::size_t model = 0; model < 2; ++model)
      ranks[model].push_back(models[model]->forecast.ranks[clicks[model]]);
  }
  constexpr std::size_t kNdcg = 1;
  const std::vector<Index> tops{models[0]->top};
  const Comparison comparison =
      compare_means(rank_figure_names(tops), rank_terms(ranks[0], tops), rank_terms(ranks[1], tops), users, pool);
  if (const std::optional<Difference>& ndcg = comparison.figures[kNdcg])
    heed("", comparison.names[kNdcg], *ndcg, models[0]->tasks.empty(), result);
  result.rows = std::max(result.rows, std::ssize(pairs));
}

}  // namespace

GateResult compare_forecasts(const ScoredNewRows& first, const ScoredNewRows& second, ThreadPool& pool) {
  const std::array models{&first, &second};
  const RowPairs pairs =
      pair_up({first.size(), second.size()}, [&](std::size_t model, Index row) { return models[model]->key(row); });
  GateResult result;
  for (Index task = 0; task < std::ssize(first.tasks); ++task) {
    const auto other = std::ranges::find_if(second.tasks, [&](const Task& one) {
      return one.label == first.tasks[task].label && one.predicts_number() == first.tasks[task].predicts_number() &&
             (one.name == first.tasks[task].name || one.name.empty() || first.tasks[task].name.empty());
    });
    if (other == second.tasks.end()) continue;
    compare_one_task(models, {task, other - second.tasks.begin()}, pairs, pool, result);
    result.rows = std::ssize(pairs);
  }
  if (first.tasks.empty() == second.tasks.empty()) compare_ranks(models, pool, result);
  return result;
}

}  // namespace din
