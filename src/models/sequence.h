// The sequence encoder: a causal transformer over the first of a shortlist's histories. An event's state depends on
// nothing later, so one pass over a history serves the clicks that follow each of its events.
#pragma once

#include <algorithm>
#include <array>

#include "core/graph.h"

namespace din {

struct SequenceSpec {
  static constexpr Index kLongestHistory = 2048;

  Index layers = 2;
  Index heads = 2;
  Index head_width = 32;
  Index hidden = 128;    // the gated units of a layer
  double dropout = 0.1;  // of what each layer adds
};

/// A duration enters as a row with a 1 for each of these seconds that it has reached, and an unknown one as zeros. So a
/// step that training never met acts as the one below it.
inline constexpr std::array<float, 16> kDurationSteps{0,         10,        60,         300,       900,     3600,
                                                      10'800,    28'800,    72'000,     151'200,   324'000, 756'000,
                                                      1'814'400, 5'184'000, 15'552'000, 46'656'000};

inline Index steps_reached(float seconds) {
  return std::ranges::count_if(kDurationSteps, [&](float step) { return seconds >= step; });
}

/// What a batch gives the encoder besides the events, in the manner of GraphInput's sources of these names.
struct SequenceInputs {
  Value last_events;
  Value known_states;
  Value gaps;  // These two are absent unless the history has the field "@age".
  Value waits;
};

struct EmbeddedHistory;

/// Returns each row's state [B, E] after its newest event, or zeros. `dropout_rate` is that of the events' vectors.
Value encode_sequence(const Scope& scope, const SequenceSpec& spec, const EmbeddedHistory& history,
                      double dropout_rate);

}  // namespace din
