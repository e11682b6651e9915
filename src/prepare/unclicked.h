#pragma once

#include <algorithm>
#include <map>

#include "data/negatives.h"
#include "prepare/log.h"

namespace din {

/// Draws items that a user never clicked, in proportion to their clicks. If the user clicked all that have any, the
/// other known items are drawn evenly.
class UnclickedItems {
 public:
  /// `clicks` are by code.
  UnclickedItems(const Vocabulary& items, const std::vector<Index>& clicks);

  /// `clicked` holds codes, sorted, and must last until the next user's.
  void start_user(const std::vector<std::uint32_t>& clicked);
  /// 0 if there is none.
  std::uint32_t draw(Random& random);

 private:
  bool was_clicked(Index place) const { return std::binary_search(clicked_->begin(), clicked_->end(), codes_[place]); }

  /// Returns the lottery of the items with at most so many clicks, or for 0 that of all items alike.
  const Lottery& lottery_up_to(Index most_clicks);
  /// Cuts the user's items out of a lottery that other users share, so its cost does not grow with the catalogue.
  void prepare_exact_draws();

  std::vector<std::uint32_t> codes_;      // in order of id, so that the files' order changes no draw; first 0
  std::vector<std::uint32_t> places_;     // in that order, by code
  std::vector<Index> clicks_;             // in that order
  std::vector<std::uint32_t> by_clicks_;  // the places, most clicks first
  std::optional<Lottery> of_all_;
  std::map<Index, Lottery> lotteries_;
  const std::vector<std::uint32_t>* clicked_ = nullptr;

  // These are the user's, once rejection has failed.
  std::optional<Tickets> tickets_;
  std::vector<Index> kept_before_;  // for each clicked item, in order: how many tickets before its own are left
  std::vector<Index> cut_;          // how many tickets the first so many clicked items own
};

}  // namespace din
