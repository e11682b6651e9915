#include "train/ranking_validator.h"

#include <algorithm>

namespace din {

NamedFigures CatalogueRanks::figures(const std::vector<Index>& tops) const {
  NamedFigures all = rank_figures(of_model, tops);
  all.emplace_back("coverage@" + std::to_string(tops[0]), coverage);
  return all;
}

RankingValidator::RankingValidator(const Job& job, const Weights& weights)
    : job_(job),
      recommender_({job.config, job.tables.indexes, weights, {}, job.splits.train().vectors}, job.held_out.index, {}),
      workspace_(recommender_, weights.backends(), *job.device.pool) {}

CatalogueRanks RankingValidator::rank(Split split) {
  recommender_.embed_catalogue(workspace_);
  return ask(split, {});
}

CatalogueRanks RankingValidator::ask(Split split, std::span<const Index> baseline_clicks) {
  const LogIndex& index = recommender_.index();
  const EventTable& clicks = job_.held_out.clicks[split].lines;
  std::vector<Request> requests;
  for (Index click = 0; click < clicks.size(); ++click) requests.push_back(index.request_of_click(clicks.line(click)));
  // Later clicks are all on items that the old system chose to show, so hits cannot judge a ranker of impressions.
  const std::optional<Index> candidates =
      job_.config.model.corrects_shortlist() ? std::nullopt : std::optional<Index>(0);
  const RecommendOptions options{.top = job_.config.report.tops[0],
                                 .excludes_seen = !index.spec().has_repeat_clicks,
                                 .candidates = candidates,
                                 .baseline_clicks = baseline_clicks};
  CatalogueRanks ranks{};
  std::vector<bool> is_shown(index.store().items().size() + 1);
  for (const Recommendation& list : recommender_.recommend(requests, {}, options, workspace_)) {
    ranks.of_model.push_back(list.rank_of_target);
    ranks.of_shortlist.push_back(list.rank_before_ranker);
    for (const std::uint32_t item : list.items) is_shown[item] = true;
  }
  ranks.coverage =
      static_cast<double>(std::count(is_shown.begin(), is_shown.end(), true)) / static_cast<double>(catalogue_size());
  return ranks;
}

}  // namespace din
