// Which of a user's past items weigh most in a list: those without which a score falls furthest. That needs no
// attention, so it serves every model.
#include <numeric>

#include "score/recommender.h"

namespace din {

std::vector<std::uint32_t> Recommender::past_items(const Request& request) const {
  constexpr std::size_t kMostItems = 100;
  std::vector<std::uint32_t> items;
  for (std::size_t history = 0; history < index_->spec().histories.size(); ++history) {
    const std::vector<const std::uint32_t*> lines =
        index_->history(history, request, model_.config.schema.histories[history].max_length);
    for (auto line = lines.rbegin(); line != lines.rend() && items.size() < kMostItems; ++line) {
      const std::uint32_t item = (*line)[EventTable::kItemWord];
      if (item != 0 && std::ranges::count(items, item) == 0) items.push_back(item);
    }
  }
  return items;
}

std::vector<float> Recommender::scores_for_each(std::span<const Request> requests, std::span<const std::uint32_t> items,
                                                const UnknownIds& unknown_ids, const RecommendOptions& options,
                                                Workspace& workspace) const {
  std::vector<float> scores;
  if (!requests[0].items && !ranks_candidates(options)) {
    const std::vector<float> users = user_vectors(requests, unknown_ids, workspace);
    const std::vector<float> vectors = item_vectors_at(requests[0].time(), items, workspace);
    const Index width = workspace.shortlister_->width();
    for (auto user = users.begin(); user != users.end(); user += width) {
      for (auto item = vectors.begin(); item != vectors.end(); item += width)
        scores.push_back(std::inner_product(user, user + width, item, 0.0F));
    }
    return scores;
  }
  CandidateRanker ranker(model_, workspace.scorer_, options.blend, "the requests");
  workspace.rows_.clear();
  for (const Request& request : requests) workspace.rows_.add(request, items, unknown_ids);
  ranker.score(rows_to_rank(workspace));
  scores.resize(requests.size() * items.size());
  for (Index row = 0; row < std::ssize(requests); ++row) {
    const Recommendation all = ranker.take_best(std::ssize(items), std::ssize(items), row);
    for (std::size_t rank = 0; rank < items.size(); ++rank)
      scores[row * items.size() + all.places[rank]] = all.scores[rank];
  }
  return scores;
}

void Recommender::explain(const Request& request, const UnknownIds& unknown_ids, const RecommendOptions& options,
                          Workspace& workspace, Recommendation& list) const {
  const std::vector<std::uint32_t> past = past_items(request);
  list.because.resize(list.items.size());
  if (past.empty() || list.items.empty()) return;
  Request plain{.line = request.line, .history = request.history};
  if (request.items) plain.items.emplace();
  std::vector<Request> without(past.size(), plain);
  for (std::size_t at = 0; at < past.size(); ++at) without[at].hidden_item = past[at];
  const std::vector<float> scores = scores_for_each(without, list.items, unknown_ids, options, workspace);
  for (std::size_t rank = 0; rank < list.items.size(); ++rank) {
    std::vector<std::size_t> order(past.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t at) { return scores[at * list.items.size() + rank]; });
    for (const std::size_t at : std::span(order).first(std::min<std::size_t>(order.size(), options.reasons)))
      list.because[rank].push_back(past[at]);
  }
}

}  // namespace din
