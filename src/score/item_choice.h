// The rules by which a request chooses among the catalogue's items. They are data, and never reach SQL.
#pragma once

#include "data/events/item_sheet.h"

namespace din {

/// What one column of the catalogue must hold.
struct ItemCondition {
  /// A value of a request. A number also matches its other spellings, and null matches a missing value.
  struct Operand {
    std::string text;  // It is empty for null.
    double number = NAN;
  };
  enum Test { kIn, kNot, kLess, kAtMost, kGreater, kAtLeast };

  std::string column;
  Test test = kIn;
  std::vector<Operand> operands;  // A bound has one. It compares numbers if it is one, and otherwise text.

  bool operator==(const ItemCondition& other) const;
};

/// A list may have at most so many items with one id in that column. An item without any is free.
struct ItemCap {
  std::string column;
  Index most;

  bool operator==(const ItemCap&) const = default;
};

/// One byte for each of some items, which is 1 if it may be chosen.
using ItemMask = std::vector<std::uint8_t>;

/// Clears the entries of the `items` that fail the condition. Throws InputError for an unknown column.
void apply_condition(const ItemSheet& sheet, const ItemCondition& condition, std::span<const std::uint32_t> items,
                     ItemMask& mask);

/// Counts the items of one list against its caps.
class CapCounts {
 public:
  /// Both must outlive this. Throws InputError for an unknown column.
  CapCounts(const ItemSheet& sheet, const std::vector<ItemCap>& caps);

  bool has_room_for(std::uint32_t item) const;
  void add(std::uint32_t item);
  /// Clears the entries of the `items` for which there is no room.
  void mask_full(std::span<const std::uint32_t> items, ItemMask& mask) const;

 private:
  struct Counts {
    const ItemSheet::Column* column;
    Index most;
    std::map<std::uint32_t, Index> by_id;
  };

  std::vector<Counts> all_;
};

/// Reads flags such as author=2. Throws InputError.
std::vector<ItemCap> parse_caps(const Names& flags);

}  // namespace din
