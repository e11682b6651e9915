// Lists that another tool has filled up to one length.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "data/formats/record.h"

namespace din {

/// data.padding has this for a column in which a run of 0 or -1 holds true ids.
inline constexpr std::string_view kNoPadding = "none";

/// Returns where a list's ids begin and end, without the runs at either end in which `is_padding(place)` holds.
template <class IsPadding>
std::pair<Index, Index> unpadded_range(Index size, const IsPadding& is_padding) {
  Index first = 0;
  while (first < size && is_padding(first)) ++first;
  while (size > first && is_padding(size - 1)) --size;
  return {first, size};
}

/// An empty `filler` matches no item.
inline bool is_filler(Record& record, std::size_t column, Cell item, const std::string& filler) {
  return !filler.empty() && record.exact_id(column, record.id(column, item)) == filler;
}

inline std::span<const Cell> without_padding(Record& record, std::size_t column, std::span<const Cell> items,
                                             const std::string& filler) {
  const auto [first, end] =
      unpadded_range(std::ssize(items), [&](Index place) { return is_filler(record, column, items[place], filler); });
  return items.subspan(first, end - first);
}

}  // namespace din
