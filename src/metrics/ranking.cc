#include "metrics/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace din {
namespace {

double gain_at(Index rank) { return 1 / std::log2(static_cast<double>(rank) + 1); }

}  // namespace

std::vector<std::string> rank_figure_names(const std::vector<Index>& tops) {
  std::vector<std::string> names;
  for (const Index top : tops) names.insert(names.end(), {"hr@" + std::to_string(top), "ndcg@" + std::to_string(top)});
  names.emplace_back("mrr");
  return names;
}

std::vector<float> rank_terms(const Ranks& ranks, const std::vector<Index>& tops) {
  std::vector<float> terms;
  for (const std::int32_t rank : ranks) {
    for (const Index top : tops) {
      const bool is_hit = rank > 0 && rank <= top;
      terms.insert(terms.end(), {is_hit ? 1.0F : 0.0F, is_hit ? static_cast<float>(gain_at(rank)) : 0.0F});
    }
    terms.push_back(rank > 0 ? 1.0F / static_cast<float>(rank) : 0.0F);
  }
  return terms;
}

NamedFigures rank_figures(const Ranks& ranks, const std::vector<Index>& tops) {
  NamedFigures figures;
  for (std::string& name : rank_figure_names(tops)) figures.emplace_back(std::move(name), 0);
  const std::vector<float> terms = rank_terms(ranks, tops);
  for (std::size_t at = 0; at < terms.size(); ++at) figures[at % figures.size()].second += terms[at];
  for (auto& [name, sum] : figures) sum /= static_cast<double>(ranks.size());
  return figures;
}

std::vector<RequestNdcg> ndcg_of_requests(std::span<const float> scores, std::span<const float> labels,
                                          std::span<const std::uint64_t> requests) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t row) { return std::tuple(requests[row], -scores[row], labels[row]); });
  std::vector<RequestNdcg> found;
  for (auto first = order.begin(), end = first; first != order.end(); first = end) {
    double gain = 0;
    double ideal = 0;
    Index clicks = 0;
    for (; end != order.end() && requests[*end] == requests[*first]; ++end) {
      if (labels[*end] == 0) continue;
      gain += gain_at(end - first + 1);
      ideal += gain_at(++clicks);
    }
    if (clicks > 0 && clicks < end - first)
      found.push_back({*std::min_element(first, end), static_cast<float>(gain / ideal)});
  }
  return found;
}

std::optional<double> mean_request_ndcg(std::span<const float> scores, std::span<const float> labels,
                                        std::span<const std::uint64_t> requests) {
  const std::vector<RequestNdcg> all = ndcg_of_requests(scores, labels, requests);
  double sum = 0;
  for (const RequestNdcg& request : all) sum += request.ndcg;
  return all.empty() ? std::nullopt : std::optional(sum / static_cast<double>(all.size()));
}

}  // namespace din
