#pragma once

#include <set>

#include "batch/rows.h"
#include "models/network/network.h"

namespace din {

/// Says which parts of a training batch the device writes in the host's place; see DeviceKeys.
struct DeviceShare {
  /// Returns whether the origin's words lie on the device.
  bool holds(const Origin& origin) const {
    if (origin.axis.kind == Axis::kPositions) return !origin.is_sampled() && histories.contains(origin.axis.number);
    return origin.axis == Axis::rows() && has_row_features;
  }

  DrawnBy negatives = DrawnBy::kHost;
  bool has_row_features = false;  // The rows' own ids and numbers lie on the device.
  std::set<Index> histories;      // These have their events there, and the device writes their places and seeds.
  std::set<std::size_t> lookups;  // It writes the keys of these from there, and the offsets of their bags.
  std::set<std::size_t> numbers;  // It writes these of Network::numbers(), from there or from the vectors.
};

}  // namespace din
