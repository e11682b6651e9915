// The way through time for layers up to GruSpec::kWidestOnChip: one persistent kernel for each direction.
//
// A block runs several streams side by side, one thread for each hidden unit of each. Shared memory holds the state
// weights, [3H, H + 1 or H], whose odd pitch suits reading by rows and by columns; and for each stream two buffers.
// Step t writes buffer t % 2 while a slower thread may still read the other, so one barrier a step is enough, and one
// more for the alibaba cell. Every thread takes all of the block's steps, with or without work, to reach the barriers.
// A thread adds its products in index order, so neither the cut into streams nor the grid changes a bit.
#pragma once

#include "layers/cuda/gru_cell.h"

namespace din::cuda {

struct ChipShape {
  static constexpr Index kSpan = 32;

  int hidden;
  int pitch;
  int streams;  // of a block

  DIN_HOST_DEVICE constexpr explicit ChipShape(Index units)
      : hidden(static_cast<int>(units)), pitch(hidden | 1), streams(hidden < 8 ? 32 : kBlockThreads / hidden) {}

  Index blocks(Index positions) const { return ceil_div(ceil_div(positions, kSpan), streams); }
  constexpr std::size_t shared_bytes() const {
    return float_bytes(3 * hidden * pitch + streams * (2 * 3 * hidden + 1));
  }
};

static_assert(ChipShape(GruSpec::kWidestOnChip).shared_bytes() <= kMostSharedBytes);

/// One thread's view. Constructing it loads the weights, and ends with a barrier.
struct ChipThread {
  ChipShape shape;
  float* weights = shared_memory<float>();
  float* buffers = nullptr;  // the stream's own, [2, 3H]
  int unit;
  Index begin = 0;
  int length = 0;
  int steps = 0;  // of the block's longest stream

  DIN_MATH explicit ChipThread(const GruInputs& args) : shape(args.hidden()), unit(thread_in_block() % shape.hidden) {
    const int hidden = shape.hidden;
    for (int at = thread_in_block(); at < 3 * hidden * hidden; at += kBlockThreads) {
      weights[at / hidden * shape.pitch + at % hidden] = args.state_weight.data[at];
    }
    auto* lengths = reinterpret_cast<int*>(weights + 3 * hidden * shape.pitch);
    if (const int stream = thread_in_block() / hidden; stream < shape.streams) {
      const Index number = Index{blockIdx.x} * shape.streams + stream;
      begin = stream_begin(args.lists, ChipShape::kSpan, number);
      length = static_cast<int>(stream_begin(args.lists, ChipShape::kSpan, number + 1) - begin);
      buffers = weights + 3 * hidden * shape.pitch + shape.streams + stream * 2 * 3 * hidden;
      if (unit == 0) lengths[stream] = length;
    }
    __syncthreads();
    for (int stream = 0; stream < shape.streams; ++stream) steps = lengths[stream] > steps ? lengths[stream] : steps;
  }

  DIN_MATH float* buffer(int step) const { return buffers + step % 2 * 3 * shape.hidden; }

  /// This unit's row of one gate's weights, times `state`.
  DIN_MATH float row_times(int gate, const float* state) const {
    const float* row = weights + (gate * shape.hidden + unit) * shape.pitch;
    float sum = 0;
    for (int other = 0; other < shape.hidden; ++other) sum = mul_add(row[other], state[other], sum);
    return sum;
  }

  /// This unit's column of some rows of the weights, times the same rows of `deltas`.
  DIN_MATH float column_times(int first_row, int end_row, const float* deltas) const {
    float sum = 0;
    for (int row = first_row; row < end_row; ++row) sum = mul_add(weights[row * shape.pitch + unit], deltas[row], sum);
    return sum;
  }
};

// A buffer holds the state that its step has made, and then reset * state of the step before.
static __global__ void __launch_bounds__(kBlockThreads) gru_forward_on_chip(const __grid_constant__ GruInputs args) {
  const ChipThread self(args);
  const bool resets_state = args.cell == GruCell::kAlibaba;
  GruUnit at{self.begin, self.length > 0 ? args.lists.owner(self.begin) : 0, self.unit};
  float state = 0;
  for (int step = 0; step < self.steps; ++step, ++at.position) {
    const bool active = step < self.length;
    bool first = false;
    if (active) {
      while (args.lists.end(at.row) <= at.position) ++at.row;
      first = at.first(args.lists);
      if (first) state = 0;
      const float* states = self.buffer(step + 1);
      const float reset =
          open_gates(args, at, first ? 0 : self.row_times(0, states), first ? 0 : self.row_times(1, states));
      if (resets_state) self.buffer(step)[self.shape.hidden + self.unit] = reset * state;
    }
    if (resets_state) __syncthreads();
    if (active) {
      const float* source = resets_state ? self.buffer(step) + self.shape.hidden : self.buffer(step + 1);
      self.buffer(step)[self.unit] = state = advance(args, at, state, first ? 0 : self.row_times(2, source));
    }
    __syncthreads();
  }
}

// A buffer holds the gradients of the state layer's outputs.
static __global__ void __launch_bounds__(kBlockThreads)
    gru_backward_on_chip(const __grid_constant__ GruBackward args, float* attention_terms) {
  const ChipThread self(args);
  const int hidden = self.shape.hidden;
  const Index last = self.begin + self.length - 1;
  GruUnit at{last, self.length > 0 ? args.lists.owner(last) : 0, self.unit};
  float carried = 0;
  for (int step = 0; step < self.steps; ++step, --at.position) {
    const bool active = step < self.length;
    float* deltas = active ? self.buffer(step) : nullptr;
    if (active) {
      while (args.lists.begin(at.row) > at.position) --at.row;
      differentiate_blend(args, at, carried, deltas, attention_terms);
    }
    if (args.cell == GruCell::kAlibaba) {
      __syncthreads();
      if (active) differentiate_reset(args, at, self.column_times(2 * hidden, 3 * hidden, deltas), carried, deltas);
    }
    __syncthreads();
    if (active) carried += self.column_times(0, static_cast<int>(plain_gate_units(args)), deltas);
  }
}

}  // namespace din::cuda
