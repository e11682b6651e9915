#include "score/candidate_ranker.h"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "score/sampling_correction.h"

namespace din {

CandidateRanker::CandidateRanker(ModelView model, Scorer& scorer, const BlendOverrides& blend, std::string input)
    : model_(std::move(model)),
      scorer_(scorer),
      scoring_(model_.config.schema.tasks, blend),
      blend_(blend_of(model_.config.schema.tasks, blend)),
      input_(std::move(input)) {}

void CandidateRanker::score(const BatchRows& pairs) {
  std::vector<float> more = scorer_.predict(pairs);
  correct_for_sampling(model_, pairs, more);
  predictions_.erase(predictions_.begin(), predictions_.begin() + std::exchange(taken_, 0) * std::ssize(blend_));
  predictions_.insert(predictions_.end(), more.begin(), more.end());
}

Recommendation CandidateRanker::take_best(Index count, Index top, Index row, Index target) {
  const Index first = std::exchange(taken_, taken_ + count);
  // A probability rounds to 1 from a logit of about 17 on, so the blend of the logits breaks ties. An infinite one
  // counts as the largest finite one, so that their sum is never NaN.
  std::vector<std::pair<float, double>> keys(count);
  for (Index at = 0; at < count; ++at) {
    const std::span<const float> own = scoring_.of_row(predictions_, first + at);
    keys[at].first = scoring_.blended(own, row, input_);
    for (std::size_t task = 0; task < own.size(); ++task)
      keys[at].second += blend_[task] * std::clamp<double>(own[task], -FLT_MAX, FLT_MAX);
  }
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0U);
  const auto is_better = [&](Index a, Index b) { return keys[a] != keys[b] ? keys[a] > keys[b] : a < b; };
  const auto end = order.begin() + std::min(top, count);
  std::nth_element(order.begin(), end, order.end(), is_better);
  std::sort(order.begin(), end, is_better);
  Recommendation best{.places = {order.begin(), end}};
  for (const Index at : best.places) {
    best.scores.push_back(keys[at].first);
    std::ranges::copy(scoring_.of_tasks(scoring_.of_row(predictions_, first + at)),
                      std::back_inserter(best.task_scores));
  }
  if (target >= 0)
    best.rank_of_target =
        static_cast<std::int32_t>(std::ranges::count_if(keys, [&](const auto& key) { return key >= keys[target]; }));
  return best;
}

}  // namespace din
