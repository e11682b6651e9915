#pragma once

#include "core/graph.h"

namespace din {

/// Returns a learned vector for each event's place in its history: a position embedding.
///
///   places  [N, 1]   32-bit integers in the room of floats. The newest event's is 0, and all are below `count`. Within
///                    a history they fall, with gaps where retrieval has left events out
///   result  [N, width]
///
/// Parameter: `weight` [count, width]. By default it starts at zero, so a model starts as it would without it.
Value embed_places(const Scope& scope, Value places, Index count, Index width, Variable::Start start = {});

struct EmbedPlacesOp {
  static constexpr std::string_view kKind = "embed_places";
  Value places;
  Value weight;
  Value y;

  Values inputs() const { return {places, weight}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct EmbedPlacesForward {
  const std::int32_t* places;
  Input weight;
  Output y;
};

/// Each place adds up its events' gradients in the order of the histories.
struct EmbedPlacesBackward {
  Segments lists;
  const std::int32_t* places;
  Input dy;
  Gradient dweight;

  /// Returns the position of that list which has that place, or -1.
  DIN_HOST_DEVICE Index position_of(Index list, Index place) const {
    Index low = lists.end(list) - 1 - place;  // It is here unless there are gaps, and otherwise later.
    if (low >= lists.begin(list) && places[low] == place) return low;
    if (low < lists.begin(list)) low = lists.begin(list);
    if (low == lists.end(list) || places[low] < place) return -1;
    for (Index high = lists.end(list); high - low > 1;) {
      const Index middle = (low + high) / 2;
      (places[middle] >= place ? low : high) = middle;
    }
    return places[low] == place ? low : -1;
  }
};

}  // namespace din
