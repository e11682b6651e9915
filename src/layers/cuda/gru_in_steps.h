// The way through time for layers too wide for the chip: each step is a cuBLAS product over all streams' states, and a
// kernel for the cells. A graph's steps are fixed when it is recorded, so the batch's bucket bounds its longest
// history.
#pragma once

#include "core/cuda/gemm.h"
#include "layers/cuda/gru_cell.h"

namespace din::cuda {

struct GruStreams {
  Index span;  // half the longest history: 1.5 times its steps, over 3 times the positions
  Index steps;
  Output states;  // [streams, H]; backward: the carried gradients
  Output reset_states;
  Output products;       // [streams, 3H]; backward: the gradients of the state layer's outputs
  std::int32_t* begins;  // [streams + 1]

  GruStreams() = default;
  GruStreams(const GruInputs& args, ScratchAllocator& allocator)
      : span(ceil_div(args.longest, 2)), steps(span + args.longest - 1) {
    const Index count = ceil_div(args.x.rows, span);
    const auto take = [&](Index width) { return Output{allocator.take<float>(count * width), count, width}; };
    states = take(args.hidden());
    reset_states = take(args.hidden());
    products = take(3 * args.hidden());
    begins = allocator.take<std::int32_t>(count + 1);
  }

  /// Finds the unit of a stream's `step`, counted from its start or its end. False if the stream is shorter.
  DIN_MATH bool find(Segments lists, Index stream, Index step, bool from_end, GruUnit& at) const {
    if (step >= begins[stream + 1] - begins[stream]) return false;
    at.position = from_end ? begins[stream + 1] - 1 - step : begins[stream] + step;
    at.row = lists.owner(at.position);
    return true;
  }
};

inline void start_streams(Segments lists, const GruStreams& streams, const Stream& stream) {
  for_items(stream, streams.states.rows + 1, [=] __device__(Index index) {
    streams.begins[index] = static_cast<std::int32_t>(stream_begin(lists, streams.span, index));
  });
  for (const Output& zeroed : {streams.states, streams.reset_states, streams.products}) {
    for_items(stream, zeroed.size(), [=] __device__(Index at) { zeroed.data[at] = 0; });
  }
}

inline void gru_forward_in_steps(const GruInputs& args, const GruStreams& streams, const Stream& stream) {
  const Index hidden = args.hidden();
  const Index plain = plain_gate_units(args);
  const bool resets_state = args.cell == GruCell::kAlibaba;
  start_streams(args.lists, streams, stream);
  for (Index step = 0; step < streams.steps; ++step) {
    gemm(stream, streams.states, Window(args.state_weight).rows(0, plain).transposed(),
         Window(streams.products).columns(0, plain), false);
    if (resets_state) {
      for_cells(stream, streams.states, [=] __device__(Index index, Column unit) {
        GruUnit at{0, 0, unit.column};
        if (!streams.find(args.lists, index, step, false, at)) return;
        const float* products = streams.products.row(index);
        const float reset = open_gates(args, at, unit.load(products), unit.load(products + hidden));
        unit.store(reset * unit.load(streams.states.row(index)), streams.reset_states.row(index));
      });
      gemm(stream, streams.reset_states, Window(args.state_weight).rows(plain, hidden).transposed(),
           Window(streams.products).columns(plain, hidden), false);
    }
    for_cells(stream, streams.states, [=] __device__(Index index, Column unit) {
      GruUnit at{0, 0, unit.column};
      if (!streams.find(args.lists, index, step, false, at)) return;
      const float* products = streams.products.row(index);
      if (!resets_state) open_gates(args, at, unit.load(products), unit.load(products + hidden));
      const float next = advance(args, at, unit.load(streams.states.row(index)), unit.load(products + 2 * hidden));
      unit.store(at.last(args.lists) ? 0 : next, streams.states.row(index));
    });
  }
}

inline void gru_backward_in_steps(const GruBackward& args, const GruStreams& streams, float* attention_terms,
                                  const Stream& stream) {
  const Index hidden = args.hidden();
  const Index plain = plain_gate_units(args);
  start_streams(args.lists, streams, stream);
  for (Index step = 0; step < streams.steps; ++step) {
    for_cells(stream, streams.states, [=] __device__(Index index, Column unit) {
      GruUnit at{0, 0, unit.column};
      if (!streams.find(args.lists, index, step, true, at)) return;
      differentiate_blend(args, at, streams.states.row(index)[at.unit], streams.products.row(index), attention_terms);
    });
    if (args.cell == GruCell::kAlibaba) {
      gemm(stream, Window(streams.products).columns(plain, hidden), Window(args.state_weight).rows(plain, hidden),
           streams.reset_states, false);
      for_cells(stream, streams.states, [=] __device__(Index index, Column unit) {
        GruUnit at{0, 0, unit.column};
        if (!streams.find(args.lists, index, step, true, at)) return;
        differentiate_reset(args, at, unit.load(streams.reset_states.row(index)), streams.states.row(index)[at.unit],
                            streams.products.row(index));
      });
    }
    gemm(stream, Window(streams.products).columns(0, plain), Window(args.state_weight).rows(0, plain), streams.states,
         true);
  }
}

}  // namespace din::cuda
