#include "score/list_maker.h"

namespace din {

void ListMaker::receive(std::span<const Offer> more, Index asked) {
  offers.insert(offers.end(), more.begin(), more.end());
  for (const Offer& offer : more) offered.push_back(offer.item);
  is_exhausted = std::ssize(more) < asked;
}

bool ListMaker::fill_round(Index count) {
  for (; !offers.empty() && std::ssize(candidates) < count; offers.pop_front()) {
    if (!caps.has_room_for(offers.front().item)) continue;
    candidates.push_back(offers.front().item);
    scores.push_back(offers.front().score);
  }
  return std::ssize(candidates) == count || is_exhausted;
}

void ListMaker::add_round(const Recommendation& round) {
  for (std::size_t rank = 0; rank < round.places.size() && missing > 0; ++rank) {
    const std::uint32_t item = candidates[round.places[rank]];
    if (!caps.has_room_for(item)) continue;
    caps.add(item);
    --missing;
    if (to_skip-- > 0) continue;
    result.items.push_back(item);
    if (request.items) result.places.push_back(places[round.places[rank]]);
    result.scores.push_back(round.scores[rank]);
    std::ranges::copy(round.task_scores_at(rank), std::back_inserter(result.task_scores));
  }
  candidates.clear();
  scores.clear();
}

}  // namespace din
