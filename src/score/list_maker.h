#pragma once

#include <deque>

#include "data/events/log_index.h"
#include "score/candidate_ranker.h"
#include "score/item_choice.h"

namespace din {

/// One request on its way through a Recommender. Its source offers items in order, a few more whenever they run out.
/// They are taken in *rounds*, which a ranker may reorder. No round depends on the offset, so pages fit together.
struct ListMaker {
  enum Source { kListed, kPopular, kShortlist };

  struct Offer {
    std::uint32_t item;
    float score;
  };

  /// Takes in the best items of the source that have not been offered yet. Fewer than were `asked` for are its last.
  void receive(std::span<const Offer> more, Index asked);
  /// Moves offers for which there is room to `candidates`, until those are `count`. Returns false if it needs more.
  bool fill_round(Index count);
  /// Adds the best of a round to the result, in their order, as far as the caps allow and the page has room.
  void add_round(const Recommendation& round);

  bool is_excluded(std::uint32_t item) const { return std::ranges::binary_search(excluded, item); }
  bool is_done() const { return missing == 0 || (is_exhausted && offers.empty() && candidates.empty()); }

  const Request& request;
  Recommendation& result;
  CapCounts caps;
  Index to_skip;                        // of the items that are taken, for the offset
  Index missing;                        // with those
  std::vector<std::uint32_t> excluded;  // sorted

  Source source = kListed;
  bool is_exhausted = true;
  std::deque<Offer> offers;
  std::vector<std::uint32_t> offered;     // all so far
  std::vector<std::uint32_t> candidates;  // of this round
  std::vector<float> scores;              // that the source has given them
  std::vector<std::uint32_t> places;      // of those among the user's own
};

}  // namespace din
