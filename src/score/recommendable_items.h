#pragma once

#include <vector>

#include "data/events/log_index.h"
#include "score/item_choice.h"

namespace din {

/// Which items may be recommended.
struct ItemRules {
  Names blocked;              // These are never recommended.
  bool sees_filtered = true;  // An event that the log's filter leaves out still makes its item a seen one.
};

/// The catalogue without the blocked items. An item's *place* is its row here, and in the matrix of the items' vectors.
/// It keeps its place while it is withdrawn.
///
/// The items of a file exist from its first row of them on, which without times is always. Without a file, an item
/// exists from its first event on, unless the times are only places in each user's sequence.
class RecommendableItems {
 public:
  /// The index must outlive this. Throws InputError if no item is left.
  RecommendableItems(const LogIndex& index, const ItemRules& rules);

  /// Returns the items' codes, by place.
  const std::vector<std::uint32_t>& codes() const { return codes_; }
  Index size() const { return std::ssize(codes_); }

  /// Returns -1 for an item that may not be recommended.
  std::int32_t place_of(std::uint32_t item) const { return item < places_.size() ? places_[item] : -1; }

  bool is_blocked(std::string_view id) const { return blocked_.size() > 0 && blocked_.find(id) > 0; }
  bool exists_at(Index place, Time time) const { return first_times_[place] < time; }

  /// Returns the codes of the items that are not withdrawn.
  std::vector<std::uint32_t> offered_codes() const;
  /// Returns by place which items are not withdrawn and meet all conditions, or nothing if all do. Throws InputError.
  ItemMask allowed_by(const std::vector<ItemCondition>& conditions) const;

  /// Appends the places of the items that do not exist yet at that time.
  void append_future_places(Time time, std::vector<std::int32_t>& places) const;

  /// Takes in an item that has a new event, or that `is_listed` by a post. Returns whether it has joined.
  /// It also notes whether the item is withdrawn.
  bool add(std::uint32_t item, bool is_listed);

 private:
  /// Returns kEndOfTime for an item without events.
  Time first_time_of(std::uint32_t item) const;

  const LogIndex& index_;
  bool has_one_clock_;
  Vocabulary blocked_;
  std::vector<std::uint32_t> codes_;
  std::vector<std::int32_t> places_;  // by an item's code
  std::vector<Time> first_times_;     // by place
  ItemMask is_offered_;               // by place
  Index withdrawn_ = 0;
  Time latest_first_time_ = -kEndOfTime;
};

}  // namespace din
