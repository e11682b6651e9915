#pragma once

#include "core/graph.h"

namespace din {

/// Returns for each row the state of its newest event, as [B, E].
///
///   states        [N, E]
///   last_events   [B, 1]   32-bit integers in the room of floats: each row's position, or -1. Rows that have the same
///                          position are neighbours
///   known         [B, E]   In scoring, a row without a position gets its row of this. In training it gets zeros
Value last_states(Value states, Value last_events, Value known);

struct LastStatesOp {
  static constexpr std::string_view kKind = "last_states";
  Value states;
  Value last_events;
  Value known;
  Value y;

  Values inputs() const { return {states, last_events, known}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct LastStatesForward {
  const std::int32_t* positions;
  Input states;
  Input known;  // or absent
  Output y;

  /// Returns what that row gets, or null for zeros.
  DIN_HOST_DEVICE const float* source_of(Index row) const {
    return positions[row] >= 0 ? states.row(positions[row]) : known.data != nullptr ? known.row(row) : nullptr;
  }
};

/// It always adds to the gradient. The first of the rows that have one position adds those of all, in their order.
struct LastStatesBackward {
  const std::int32_t* positions;
  Input dy;
  Output dstates;

  /// Returns how many rows that one adds.
  DIN_HOST_DEVICE Index rows_from(Index row) const {
    if (positions[row] < 0 || (row > 0 && positions[row - 1] == positions[row])) return 0;
    Index end = row + 1;
    while (end < dy.rows && positions[end] == positions[row]) ++end;
    return end - row;
  }
};

}  // namespace din
