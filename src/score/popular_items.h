#pragma once

#include "score/recommendable_items.h"

namespace din {

/// The catalogue in the order of its clicks, for one request after another. Ties keep the catalogue's order.
class PopularItems {
 public:
  /// It goes by the clicks that are known at each request's time, or else by `fixed_clicks`, which are by the items'
  /// codes. The index and the items must outlive this, and must not change meanwhile.
  PopularItems(const LogIndex& index, const RecommendableItems& items, std::span<const Index> fixed_clicks = {});

  /// Returns up to `top` of the items that exist at that time, but for the sorted codes in `seen`. `allowed` is by
  /// place, or empty.
  std::vector<std::uint32_t> best(Time time, Index top, std::span<const std::uint32_t> seen,
                                  std::span<const std::uint8_t> allowed);

  /// These two are for the time of the last best(). An item with as many clicks counts as ahead, and one that could not
  /// be chosen has the rank 0.
  float share_of(std::uint32_t item) const;
  std::int32_t rank_of(std::uint32_t item, std::span<const std::uint32_t> seen) const;

 private:
  void move_to(Time time);

  const LogIndex& index_;
  const RecommendableItems& items_;
  bool follows_time_;
  Time time_ = kEndOfTime;
  std::vector<std::int32_t> clicks_;  // by place
  Index total_ = 0;                   // with those on other items
  std::vector<std::int32_t> order_;   // Of these places, the first `sorted_` have the most clicks, in order.
  Index sorted_ = 0;
};

}  // namespace din
