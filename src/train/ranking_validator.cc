#include "train/ranking_validator.h"

#include <algorithm>

namespace din {

NamedFigures CatalogueRanks::figures(const std::vector<Index>& tops) const {
  NamedFigures all = rank_figures(of_model, tops);
  all.emplace_back("coverage@" + std::to_string(tops[0]), coverage);
  return all;
}

RankingValidator::RankingValidator(const ModelView& model, const HeldOutLog& held_out, ThreadPool& pool)
    : held_out_(held_out),
      recommender_(model, held_out.index, {}),
      workspace_(recommender_, model.weights.backends(), pool) {}

CatalogueRanks RankingValidator::rank(Split split, Index first, Index end) {
  recommender_.embed_catalogue(workspace_);
  return ask(split, first, end, {});
}

CatalogueRanks RankingValidator::ask(Split split, Index first, Index end, std::span<const Index> baseline_clicks) {
  const LogIndex& index = recommender_.index();
  const Config& config = recommender_.model().config;
  const EventTable& clicks = held_out_.clicks[split].lines;
  std::vector<Request> requests;
  for (Index click = first; click < end; ++click) requests.push_back(index.request_of_click(clicks.line(click)));
  // Later clicks are all on items that the old system chose to show, so hits cannot judge a ranker of impressions.
  const std::optional<Index> candidates = config.model.corrects_shortlist() ? std::nullopt : std::optional<Index>(0);
  const RecommendOptions options{.top = config.report.tops[0],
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
