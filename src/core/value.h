// The matrices that flow through a graph, and the sizes that one batch gives them.
#pragma once

#include <compare>
#include <vector>

#include "core/tensor.h"

namespace din {

class Graph;

/// What a value has one row for.
struct Axis {
  enum Kind { kFixed, kRows, kPositions };
  Kind kind = kRows;
  Index number = 0;  // kFixed: how many rows; kPositions: which of the batch's lists

  Index within = -1;       // kPositions: the list that has one of these lists for each position, or -1 for the rows
  bool shared = false;     // once for each group of rows with the same histories, and not once for each row
  Index fixed_owners = 0;  // kPositions: if positive, the lists belong to a fixed axis of so many rows

  static Axis fixed(Index rows) { return {kFixed, rows}; }
  static Axis rows() { return {kRows, 0}; }
  static Axis groups() { return {kRows, 0, -1, true}; }
  static Axis positions(Index list, Axis owners = rows()) {
    return {kPositions, list, owners.kind == kPositions ? owners.number : -1, owners.shared,
            owners.kind == kFixed ? owners.number : 0};
  }
  /// kPositions: what has one list each.
  Axis owners() const {
    if (fixed_owners > 0) return fixed(fixed_owners);
    return within < 0 ? Axis{kRows, 0, -1, shared} : Axis{kPositions, within, -1, shared};
  }
  bool operator==(const Axis&) const = default;
};

/// The sizes that a step is recorded for: exactly `rows` rows, and at most so many positions in each list.
struct Extents {
  /// Every capacity is a multiple of this, so a kernel may store whole tiles of positions.
  static constexpr Index kPositionUnit = 64;

  Index rows = 0;
  std::vector<Index> positions;
  std::vector<Index> longest;  // for each list, a bound on one row's positions; only if the graph asks for it

  Index team_rows = 0;     // of all ranks together, if they share statistics
  bool stands_in = false;  // this rank has no row, and its one row is another's, which must count for nothing

  // If neighbouring rows share their histories, `positions` counts each group's once:
  Index groups = 0;                     // at most; 0 if each row is its own
  std::vector<Index> spread_positions;  // for each history, counted for every row

  bool is_spread(Axis axis) const { return !axis.shared && axis.number < std::ssize(spread_positions); }
  Index along(Axis axis) const;
  auto operator<=>(const Extents&) const = default;
};

/// A float32 matrix of the graph: a handle, cheap to copy.
struct Value {
  Graph* graph = nullptr;
  int id = -1;
  Axis axis;
  Index width = 0;

  explicit operator bool() const { return graph != nullptr; }
};

}  // namespace din
