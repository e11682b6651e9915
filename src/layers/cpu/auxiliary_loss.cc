#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/auxiliary_loss.cc"
#include <hwy/foreach_target.h>

#include <numeric>

#include "layers/auxiliary_loss.h"
#include "layers/cpu/tile_mlp.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

/// A tile is this many events, and below them their negatives. The state's half of the first layer serves both.
constexpr Index kPairs = kTile / 2;

struct Scratch {
  TileMlpForward forward;
  TileMlpBackward backward;
  Output states;
  Output items;
  Output units;
  Output deltas;

  Scratch(const AuxiliaryLoss& args, ScratchAllocator& allocator)
      : forward(args.mlp, allocator),
        backward(args.mlp, args.states.rows, allocator),
        states(allocator.take_per_worker(kPairs * args.states.width)),
        items(allocator.take_per_worker(kTile * args.events.width)),
        units(allocator.take_per_worker(kTile * (args.mlp.hidden_units() + 1))),
        deltas(allocator.take_per_worker(kTile * (args.mlp.hidden_units() + 1))) {}
};

struct Tile {
  Index positions[kPairs];
  Index pairs;
  float* states;
  float* items;
  TileUnits units;
  TileUnits deltas;
};

void score(const AuxiliaryLoss& args, const Scratch& scratch, const Tile& tile) {
  const Index hidden = args.states.width;
  const Index width = args.events.width;
  for (Index pair = 0; pair < tile.pairs; ++pair) {
    put_row(args.states.row(tile.positions[pair] - 1), hidden, tile.states + pair * hidden);
    put_row(args.events.row(tile.positions[pair]), width, tile.items + pair * width);
    put_row(args.negatives.row(tile.positions[pair]), width, tile.items + (tile.pairs + pair) * width);
  }
  const Index units = args.mlp.outputs(0);
  const TransposedWeight& weight = scratch.forward.first_weight();
  float* clicked = tile.units.layers[0];
  gemm({tile.pairs,
        units,
        hidden,
        as_is(tile.states, hidden),
        weight.from(0),
        {clicked, units},
        {args.mlp.biases[0], 0}});
  for (const Index first : {tile.pairs, Index{0}}) {  // the negatives first, while the state's term is still there
    gemm({tile.pairs,
          units,
          width,
          as_is(tile.items + first * width, width),
          weight.from(hidden),
          {clicked + first * units, units},
          {clicked, units}});
  }
  TileMlpForward::activate(args.mlp, 0, 2 * tile.pairs, clicked);
  scratch.forward.run(args.mlp, args.mlp.count, 2 * tile.pairs, tile.units);
}

/// Returns the tile's summed loss, and leaves the logits' gradients.
float judge(const AuxiliaryLoss& args, const Tile& tile, float share) {
  Floats loss = 0.0F;
  for (const Index half : {0, 1}) {
    const float* logits = tile.units.layers[args.mlp.count - 1] + half * tile.pairs;
    float* dlogits = tile.deltas.layers[args.mlp.count - 1] + half * tile.pairs;
    const float sign = half == 0 ? -1 : 1;
    for_columns(tile.pairs, [&](auto at) DIN_INLINE_LAMBDA {
      const Floats against = at.load(logits) * sign;
      loss = loss + at.keep(softplus(against));
      at.store(sigmoid(against) * (sign * share), dlogits);
    });
  }
  return sum_of_lanes(loss);
}

void differentiate(const AuxiliaryLoss& args, const Scratch& scratch, const Tile& tile, Index slice) {
  const Index hidden = args.states.width;
  const Index width = args.events.width;
  const Index units = args.mlp.outputs(0);
  const Index inputs = hidden + width;
  const float* weight = args.mlp.weights[0].data;
  float* dweight = scratch.backward.partial(slice);
  float* delta = tile.deltas.layers[0];
  scratch.backward.run(args.mlp, 2 * tile.pairs, tile.units, tile.deltas, slice, false);
  put_transposed_weight_gradient({delta, units}, units, {tile.items, width}, width, 2 * tile.pairs,
                                 {dweight + hidden * units, units}, true);
  gemm({2 * tile.pairs, width, units, as_is(delta, units), {weight + hidden, inputs}, {tile.items, width}});

  put_row(delta + tile.pairs * units, tile.pairs * units, delta, true);
  put_transposed_weight_gradient({delta, units}, units, {tile.states, hidden}, hidden, tile.pairs, {dweight, units},
                                 true);
  put_column_sums({delta, units}, tile.pairs, units, dweight + units * inputs, true);
  gemm({tile.pairs, hidden, units, as_is(delta, units), {weight, inputs}, {tile.states, hidden}});
  for (Index pair = 0; pair < tile.pairs; ++pair) {
    put_row(tile.states + pair * hidden, hidden, args.dstates.row(tile.positions[pair] - 1), true);
    put_row(tile.items + pair * width, width, args.devents.row(tile.positions[pair]), true);
    put_row(tile.items + (tile.pairs + pair) * width, width, args.dnegatives.row(tile.positions[pair]), true);
  }
}

void run(const AuxiliaryLoss& args, const Scratch& scratch, ThreadPool& pool) {
  const Segments lists = args.lists;
  Index pairs = lists.positions();
  for (Index row = 0; row < lists.count; ++row) pairs -= lists.end(row) > lists.begin(row) ? 1 : 0;
  const auto divisor = static_cast<float>(std::max<Index>(pairs, 1));
  const Slices slices(lists.positions(), args.mlp.gradient_size());
  double losses[Slices::kMost] = {};

  scratch.forward.prepare(args.mlp, pool);
  pool.run_ranges(lists.positions(), slices.size, [&](Index position, Index end, int worker) {
    const Index slice = position / slices.size;
    std::fill_n(scratch.backward.partial(slice), args.mlp.gradient_size(), 0.0F);
    Tile tile{{},
              0,
              scratch.states.row(worker),
              scratch.items.row(worker),
              TileUnits(args.mlp, scratch.units.row(worker)),
              TileUnits(args.mlp, scratch.deltas.row(worker))};
    double loss = 0;
    for (Index row = lists.owner(position); position < end;) {
      for (tile.pairs = 0; tile.pairs < kPairs && position < end; ++position) {
        while (lists.end(row) <= position) ++row;
        if (position > lists.begin(row)) tile.positions[tile.pairs++] = position;
      }
      score(args, scratch, tile);
      loss += judge(args, tile, args.dloss.data[0] / divisor);
      differentiate(args, scratch, tile, slice);
    }
    losses[slice] = loss;
  });
  args.loss.data[0] = static_cast<float>(std::accumulate(losses, losses + slices.count, 0.0) / divisor);
  scratch.backward.merge(args.mlp, slices.count, args.dmlp, pool);
}

}  // namespace

void add_auxiliary_loss_kernels(Kernels& kernels) { kernels.add(run); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_auxiliary_loss_kernels)
