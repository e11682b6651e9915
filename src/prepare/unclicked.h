#pragma once

#include <algorithm>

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

  std::vector<std::uint32_t> codes_;  // in order of id, so that the files' order changes no draw; first 0
  std::vector<Index> clicks_;         // in that order
  std::optional<Lottery> of_all_;
  const std::vector<std::uint32_t>* clicked_ = nullptr;
  bool draws_exactly_ = false;
  std::optional<Lottery> of_user_;
};

}  // namespace din
