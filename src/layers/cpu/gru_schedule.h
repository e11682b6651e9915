// The order in which the CPU's GRU kernels visit a batch's positions.
//
// Rows are sorted longest first, and cut into slices with equally many positions: one task each. A slice's rows go in
// bundles, which step through time together, so a step works on a prefix of the bundle. A few whole steps make a tile,
// for the products that do not depend on the step before. All of it depends on the lengths alone.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/tensor.h"

namespace din::cpu {

inline constexpr Index kBundleRows = 24;
inline constexpr Index kLeastTileRows = 48;
inline constexpr Index kMostTileRows = kLeastTileRows + kBundleRows;

/// Some steps of a bundle, with their positions in time-major order.
struct GruTile {
  Index first_step = 0;
  Index end_step = 0;
  Index count = 0;
  std::array<Index, kMostTileRows> positions;
};

struct GruBundle {
  Index count = 0;
  Index first_slot = 0;  // the saved gates lie in the order of the visit
  Index positions = 0;
  std::array<Index, kBundleRows> rows;
  std::array<Index, kBundleRows> starts;
  std::array<Index, kBundleRows> lengths;

  Index steps() const { return lengths[0]; }

  /// The rows that reach `step`.
  Index active(Index step) const {
    return std::partition_point(lengths.begin(), lengths.begin() + count, [=](Index length) { return length > step; }) -
           lengths.begin();
  }

  GruTile tile_from(Index first_step) const {
    Index end_step = first_step;
    for (Index size = 0; end_step < steps() && size < kLeastTileRows;) size += active(end_step++);
    return tile(first_step, end_step);
  }

  GruTile tile_until(Index end_step) const {
    Index first_step = end_step;
    for (Index size = 0; first_step > 0 && size < kLeastTileRows;) size += active(--first_step);
    return tile(first_step, end_step);
  }

 private:
  GruTile tile(Index first_step, Index end_step) const {
    GruTile result{first_step, end_step, 0, {}};
    for (Index step = first_step; step < end_step; ++step) {
      for (Index row = 0; row < count && lengths[row] > step; ++row)
        result.positions[result.count++] = starts[row] + step;
    }
    return result;
  }
};

class GruSchedule {
 public:
  static constexpr Index kMostSlices = 64;

  /// `order` is scratch for one entry a row. Empty rows are left out.
  GruSchedule(Segments lists, Index slices, std::uint64_t* order) : lists_(lists), order_(order) {
    Index rows = 0;
    for (Index row = 0; row < lists.count; ++row) {
      const auto length = static_cast<std::uint32_t>(lists.end(row) - lists.begin(row));
      if (length > 0) order[rows++] = std::uint64_t{~length} << 32 | row;
    }
    std::sort(order, order + rows);
    Cut cut;
    for (Index slice = 1; slice <= slices; ++slice) {
      // A row goes to the slice that holds its middle.
      for (const Index end = lists.positions() * slice / slices;
           cut.row < rows && 2 * cut.slot + length(cut.row) <= 2 * end;) {
        cut.slot += length(cut.row++);
      }
      cuts_[slice] = cut;
    }
  }

  template <class Visit>
  void for_bundles(Index slice, const Visit& visit) const {
    for (Cut cut = cuts_[slice]; cut.row < cuts_[slice + 1].row;) {
      GruBundle bundle{.first_slot = cut.slot};
      for (; bundle.count < kBundleRows && cut.row < cuts_[slice + 1].row; ++bundle.count, ++cut.row) {
        bundle.rows[bundle.count] = row(cut.row);
        bundle.starts[bundle.count] = lists_.begin(row(cut.row));
        bundle.positions += bundle.lengths[bundle.count] = length(cut.row);
      }
      cut.slot += bundle.positions;
      visit(bundle);
    }
  }

 private:
  struct Cut {
    Index row = 0;  // in sorted order
    Index slot = 0;
  };

  Index row(Index sorted) const { return static_cast<std::uint32_t>(order_[sorted]); }
  Index length(Index sorted) const { return static_cast<std::uint32_t>(~order_[sorted] >> 32); }

  Segments lists_;
  const std::uint64_t* order_;
  std::array<Cut, kMostSlices + 1> cuts_{};
};

}  // namespace din::cpu
