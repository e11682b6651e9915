#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/gru.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/slices.h"
#include "layers/cpu/gru_schedule.h"
#include "layers/gru.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/gru_math.h"

static_assert(Slices::kMost <= GruSchedule::kMostSlices);

// A position's gates are [reset, update, the state's term of the candidate, candidate], H each.

/// A partial gradient is the input layer's weight and bias, then the state layer's. The weights lie as [in, out].
Index gradient_size(const GruInputs& args) { return 3 * args.hidden() * (args.x.width + args.hidden() + 2); }

/// Few enough that a slice has several rows, which a step's product needs to be fast.
Index slice_count(const GruInputs& args, Index positions) {
  const auto by_rows = std::bit_floor<std::uint64_t>(std::max<Index>(2, args.lists.count / kGemmRows));
  return std::min(Slices::most(positions, gradient_size(args)), static_cast<Index>(by_rows));
}

/// What both directions need to compute gates. Each worker has one tile of each array.
struct GateScratch {
  std::uint64_t* order;
  TransposedWeight input_weight;  // [E, 3H]
  TransposedWeight state_weight;  // [H, 3H]
  Output x;
  Output from_input;  // [tile, 3H]
  Output states;      // forward: a bundle's current states; backward: a tile's previous ones
  Output reset_states;
  Output own_gates;
  float* distinct_inputs;  // [distinct rows of x, 3H], if they are repeated

  GateScratch(const GruInputs& args, ScratchAllocator& allocator)
      : order(allocator.take<std::uint64_t>(args.lists.count)),
        input_weight(args.input_weight, args.transposed_input_weight, allocator),
        state_weight(args.state_weight, args.transposed_state_weight, allocator),
        x(allocator.take_per_worker(kMostTileRows * args.x.width)),
        from_input(allocator.take_per_worker(kMostTileRows * 3 * args.hidden())),
        states(allocator.take_per_worker(kMostTileRows * args.hidden())),
        reset_states(allocator.take_per_worker(kMostTileRows * args.hidden())),
        own_gates(allocator.take_per_worker(kMostTileRows * 4 * args.hidden())),
        distinct_inputs(allocator.take<float>(args.x.distinct.rows * 3 * args.hidden())) {}

  void transpose_weights(const GruInputs& args, ThreadPool& pool) const {
    if (!input_weight.needs_filling()) return;
    pool.run(2, [&](Index layer, int) {
      layer == 0 ? input_weight.fill(args.input_weight) : state_weight.fill(args.state_weight);
    });
  }

  void gather_inputs(const GruInputs& args, const GruTile& tile, int worker) const {
    const Input source = args.x;
    float* target = x.row(worker);
    for (Index at = 0; at < tile.count; ++at) prefetch(source.row(tile.positions[at]), source.width);
    for (Index at = 0; at < tile.count; ++at)
      put_row(source.row(tile.positions[at]), source.width, target + at * source.width);
  }

  void apply_input_layer(const GruInputs& args, Index rows, const float* source, float* target) const {
    const Index width = 3 * args.hidden();
    gemm({rows,
          width,
          args.x.width,
          as_is(source, args.x.width),
          input_weight.from(0),
          {target, width},
          {args.input_bias.data, 0}});
  }

  /// Fills `from_input`.
  HWY_FLATTEN void start_tile(const GruInputs& args, const GruTile& tile, int worker) const {
    if (args.x.sources == nullptr) {
      gather_inputs(args, tile, worker);
      return apply_input_layer(args, tile.count, x.row(worker), from_input.row(worker));
    }
    const Index width = 3 * args.hidden();
    for (Index at = 0; at < tile.count; ++at)
      put_row(distinct_inputs + args.x.sources[tile.positions[at]] * width, width, from_input.row(worker) + at * width);
  }

  /// Leaves reset * state in `reset_states`.
  HWY_FLATTEN void reset(Index hidden, Index rows, const float* gates, int worker) const {
    const float* state = states.row(worker);
    float* product = reset_states.row(worker);
    for (Index row = 0; row < rows; ++row, gates += 4 * hidden, state += hidden, product += hidden) {
      for_columns(hidden, [=](auto at) { at.store(at.load(gates) * at.load(state), product); });
    }
  }

  /// The gates of the first `rows` states, whose inputs start at row `first` of the tile.
  HWY_FLATTEN void compute_gates(const GruInputs& args, Index first, Index rows, bool states_are_zero, float* gates,
                                 int worker) const {
    const Index hidden = args.hidden();
    const GruCell cell = args.cell;
    const float* inputs = from_input.row(worker) + first * 3 * hidden;
    const auto apply_state_layer = [&](const float* source, Index column, Index columns) {
      gemm({rows,
            columns,
            states_are_zero ? 0 : hidden,
            as_is(source, hidden),
            state_weight.from(0, column),
            {gates + column, 4 * hidden},
            {args.state_bias.data + column, 0}});
    };
    apply_state_layer(states.row(worker), 0, (cell == GruCell::kAlibaba ? 2 : 3) * hidden);
    for (Index row = 0; row < rows; ++row) {
      float* own = gates + row * 4 * hidden;
      const float* input = inputs + row * 3 * hidden;
      for_columns(2 * hidden, [=](auto at) { at.store(sigmoid(at.load(input) + at.load(own)), own); });
    }
    if (cell == GruCell::kAlibaba) {
      reset(hidden, rows, gates, worker);
      apply_state_layer(reset_states.row(worker), 2 * hidden, hidden);
    }
    for (Index row = 0; row < rows; ++row) {
      float* own = gates + row * 4 * hidden;
      const float* input = inputs + row * 3 * hidden + 2 * hidden;
      for_columns(hidden, [=](auto at) {
        at.store(gru_candidate(cell, at.load(input), at.load(own), at.load(own + 2 * hidden)), own + 3 * hidden);
      });
    }
  }
};

HWY_FLATTEN void advance(const GruForward& args, const Index* positions, Index rows, const float* gates, float* state) {
  const Index hidden = args.hidden();
  for (Index row = 0; row < rows; ++row, gates += 4 * hidden, state += hidden) {
    const GruShare share = gru_share(args, positions[row]);
    float* result = args.needs_states ? args.states.row(positions[row]) : nullptr;
    for_columns(hidden, [=](auto at) {
      const Floats next = gru_next_state(share, at.load(state), at.load(gates + hidden), at.load(gates + 3 * hidden));
      at.store(next, state);
      if (result != nullptr) at.store(next, result);
    });
  }
}

void forward_bundle(const GruForward& args, const GateScratch& scratch, const GruBundle& bundle, int worker) {
  std::fill_n(scratch.states.row(worker), bundle.count * args.hidden(), 0.0F);
  Index slot = bundle.first_slot;
  for (Index step = 0; step < bundle.steps();) {
    const GruTile tile = bundle.tile_from(step);
    scratch.start_tile(args, tile, worker);
    for (Index first = 0; step < tile.end_step; ++step) {
      const Index rows = bundle.active(step);
      float* gates = args.gates.data != nullptr ? args.gates.row(slot + first) : scratch.own_gates.row(worker);
      scratch.compute_gates(args, first, rows, step == 0, gates, worker);
      advance(args, &tile.positions[first], rows, gates, scratch.states.row(worker));
      first += rows;
    }
    slot += tile.count;
  }
  for (Index row = 0; row < bundle.count && args.last.data != nullptr; ++row)
    put_row(scratch.states.row(worker) + row * args.hidden(), args.hidden(), args.last.row(bundle.rows[row]));
}

void forward(const GruForward& args, const GateScratch& scratch, ThreadPool& pool) {
  scratch.transpose_weights(args, pool);
  pool.run_ranges(args.x.distinct.live_rows(), kLeastTileRows, [&](Index begin, Index end, int) {
    scratch.apply_input_layer(args, end - begin, args.x.distinct.row(begin),
                              scratch.distinct_inputs + begin * 3 * args.hidden());
  });
  for (Index row = 0; row < args.last.rows; ++row) {
    if (args.lists.begin(row) == args.lists.end(row)) std::fill_n(args.last.row(row), args.hidden(), 0.0F);
  }
  const Index slices = slice_count(args, args.lists.positions());
  const GruSchedule schedule(args.lists, slices, scratch.order);
  pool.run(slices, [&](Index slice, int worker) {
    schedule.for_bundles(slice, [&](const GruBundle& bundle) { forward_bundle(args, scratch, bundle, worker); });
  });
}

struct BackwardScratch : GateScratch {
  Partials partials;
  Output dfrom_input;  // [tile, 3H]
  Output dfrom_state;
  Output carried;  // [bundle, H]: the gradient that each row's state has from later steps
  Output dreset_states;

  BackwardScratch(const GruBackward& args, ScratchAllocator& allocator)
      : GateScratch(args, allocator),
        partials(slice_count(args, args.x.rows), gradient_size(args), allocator),
        dfrom_input(allocator.take_per_worker(kMostTileRows * 3 * args.hidden())),
        dfrom_state(allocator.take_per_worker(kMostTileRows * 3 * args.hidden())),
        carried(allocator.take_per_worker(kBundleRows * args.hidden())),
        dreset_states(allocator.take_per_worker(kBundleRows * args.hidden())) {}
};

/// The rows of one step, within a tile's arrays.
struct StepRows {
  Index count;
  const Index* positions;
  const float* gates;
  const float* previous;
  float* dfrom_input;
  float* dfrom_state;
  float* carried;

  StepRows after(Index rows, Index hidden) const {
    return {count,
            positions + rows,
            gates + rows * 4 * hidden,
            previous + rows * hidden,
            dfrom_input + rows * 3 * hidden,
            dfrom_state + rows * 3 * hidden,
            carried + rows * hidden};
  }
};

/// One row, as far as it goes without a product. For the alibaba cell that leaves the reset gate out.
HWY_INLINE void differentiate_cell(const GruBackward& args, const StepRows row) {
  const Index hidden = args.hidden();
  const bool resets_state = args.cell == GruCell::kAlibaba;
  const GruShare share = gru_share(args, *row.positions);
  const float* dstate = args.dstates.data != nullptr ? args.dstates.row(*row.positions) : nullptr;
  Floats dattention = 0.0F;
  for_columns(hidden, [&](auto at) {
    const Floats dnext = dstate != nullptr ? at.load(row.carried) + at.load(dstate) : at.load(row.carried);
    const auto d = gru_blend_gradients(share, dnext, at.load(row.previous), at.load(row.gates + hidden),
                                       at.load(row.gates + 3 * hidden));
    const Floats reset = at.load(row.gates);
    const Floats dreset = gru_reset_gradient(d.candidate, reset, at.load(row.gates + 2 * hidden));
    at.store(dreset, row.dfrom_input);
    at.store(dreset, row.dfrom_state);
    at.store(d.update, row.dfrom_input + hidden);
    at.store(d.update, row.dfrom_state + hidden);
    at.store(d.candidate, row.dfrom_input + 2 * hidden);
    at.store(resets_state ? d.candidate : d.candidate * reset, row.dfrom_state + 2 * hidden);
    at.store(d.state, row.carried);
    dattention = dattention + d.attention;
  });
  if (args.dattention.data != nullptr) args.dattention.put(*row.positions, sum_of_lanes(dattention));
}

HWY_FLATTEN void backward_step(const GruBackward& args, const StepRows& step, bool first_step, float* dreset_states) {
  const Index hidden = args.hidden();
  const bool resets_state = args.cell == GruCell::kAlibaba;
  for (Index row = 0; row < step.count; ++row) differentiate_cell(args, step.after(row, hidden));
  if (resets_state) {
    gemm({step.count,
          hidden,
          hidden,
          as_is(step.dfrom_state + 2 * hidden, 3 * hidden),
          {args.state_weight.row(2 * hidden), hidden},
          {dreset_states, hidden}});
    for (Index at_row = 0; at_row < step.count; ++at_row) {
      const StepRows row = step.after(at_row, hidden);
      for_columns(hidden, [&](auto at) {
        const Floats dproduct = at.load(dreset_states + at_row * hidden);
        const Floats dreset = gru_reset_gradient(dproduct, at.load(row.gates), at.load(row.previous));
        at.store(dreset, row.dfrom_input);
        at.store(dreset, row.dfrom_state);
        put(at, dproduct * at.load(row.gates), row.carried, true);
      });
    }
  }
  if (first_step) return;
  gemm({step.count,
        hidden,
        (resets_state ? 2 : 3) * hidden,
        as_is(step.dfrom_state, 3 * hidden),
        {args.state_weight.data, hidden},
        {step.carried, hidden},
        {step.carried, hidden}});
}

/// Adds a tile to the slice's partial gradients, and hands its inputs theirs.
void finish_tile(const GruBackward& args, const BackwardScratch& scratch, const GruTile& tile, const float* gates,
                 float* partial, int worker) {
  const Index hidden = args.hidden();
  const Index inputs = args.x.width;
  const Index width = 3 * hidden;
  const Index rows = tile.count;
  const float* dfrom_input = scratch.dfrom_input.row(worker);
  const float* dfrom_state = scratch.dfrom_state.row(worker);
  float* x = scratch.x.row(worker);
  put_transposed_weight_gradient({dfrom_input, width}, width, {x, inputs}, inputs, rows, {partial, width}, true);
  put_column_sums({dfrom_input, width}, rows, width, partial + width * inputs, true);
  partial += width * (inputs + 1);
  const Index plain = args.cell == GruCell::kAlibaba ? 2 * hidden : width;
  put_transposed_weight_gradient({dfrom_state, width}, plain, {scratch.states.row(worker), hidden}, hidden, rows,
                                 {partial, width}, true);
  if (plain < width) {
    scratch.reset(hidden, rows, gates, worker);
    put_transposed_weight_gradient({dfrom_state + plain, width}, hidden, {scratch.reset_states.row(worker), hidden},
                                   hidden, rows, {partial + plain, width}, true);
  }
  put_column_sums({dfrom_state, width}, rows, width, partial + width * hidden, true);

  gemm({rows, inputs, width, as_is(dfrom_input, width), {args.input_weight.data, inputs}, {x, inputs}});
  const Gradient dx = args.dx;
  for (Index at = 0; at < rows; ++at) put_row(x + at * inputs, inputs, dx.row(tile.positions[at]), dx.add);
}

void backward_bundle(const GruBackward& args, const BackwardScratch& scratch, const GruBundle& bundle, float* partial,
                     int worker) {
  const Index hidden = args.hidden();
  float* carried = scratch.carried.row(worker);
  float* previous = scratch.states.row(worker);
  std::fill_n(carried, bundle.count * hidden, 0.0F);
  for (Index row = 0; row < bundle.count && args.dlast.data != nullptr; ++row) {
    put_row(args.dlast.row(bundle.rows[row]), hidden, carried + row * hidden);
  }
  Index slot = bundle.first_slot + bundle.positions;
  for (Index step = bundle.steps(); step > 0;) {
    const GruTile tile = bundle.tile_until(step);
    slot -= tile.count;
    scratch.gather_inputs(args, tile, worker);
    const Index starting = tile.first_step == 0 ? bundle.count : 0;
    std::fill_n(previous, starting * hidden, 0.0F);
    for (Index at = starting; at < tile.count; ++at)
      put_row(args.states.row(tile.positions[at] - 1), hidden, previous + at * hidden);
    float* gates = args.gates.data != nullptr ? args.gates.row(slot) : scratch.own_gates.row(worker);
    if (args.gates.data == nullptr) {  // with every state known, a whole tile's gates come at once
      scratch.apply_input_layer(args, tile.count, scratch.x.row(worker), scratch.from_input.row(worker));
      scratch.compute_gates(args, 0, tile.count, false, gates, worker);
    }
    const StepRows all{0,        tile.positions.data(),           gates,
                       previous, scratch.dfrom_input.row(worker), scratch.dfrom_state.row(worker),
                       carried};
    for (Index first = tile.count; step > tile.first_step;) {
      const Index count = bundle.active(--step);
      StepRows rows = all.after(first -= count, hidden);
      rows.count = count;
      rows.carried = carried;
      backward_step(args, rows, step == 0, scratch.dreset_states.row(worker));
    }
    finish_tile(args, scratch, tile, gates, partial, worker);
  }
}

void backward(const GruBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  if (args.gates.data == nullptr) scratch.transpose_weights(args, pool);
  const Index slices = slice_count(args, args.lists.positions());
  const GruSchedule schedule(args.lists, slices, scratch.order);
  pool.run(slices, [&](Index slice, int worker) {
    float* partial = scratch.partials.of(slice);
    std::fill_n(partial, gradient_size(args), 0.0F);
    schedule.for_bundles(slice,
                         [&](const GruBundle& bundle) { backward_bundle(args, scratch, bundle, partial, worker); });
  });
  Index offset = scratch.partials.merge_transposed(slices, 0, args.dinput_weight, pool);
  offset = scratch.partials.merge(slices, offset, args.dinput_bias, pool);
  offset = scratch.partials.merge_transposed(slices, offset, args.dstate_weight, pool);
  scratch.partials.merge(slices, offset, args.dstate_bias, pool);
}

}  // namespace

void add_gru_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_gru_kernels)
