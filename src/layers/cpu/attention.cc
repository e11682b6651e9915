#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "layers/attention.h"
#include "layers/cpu/tile_mlp.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/attention_math.h"

void fold(const FoldForward& args, ThreadPool& pool) {
  for_cells(pool, args.weight.rows, args.for_query.width, [=](Index unit, auto at) { fold_forward(args, unit, at); });
}

void unfold(const FoldBackward& args, ThreadPool& pool) {
  for_cells(pool, args.dweight.rows, args.dfor_query.width,
            [=](Index unit, auto at) { fold_backward(args, unit, at); });
}

/// Calls `visit(row, from, to)` for each row's share of the positions from `begin` up to `end`.
template <class Visit>
HWY_INLINE void for_rows_within(Segments lists, Index begin, Index end, const Visit& visit) {
  for (Index row = lists.owner(begin); begin < end; ++row) {
    const Index to = std::min(end, lists.end(row));
    if (to > begin) visit(row, begin, to);
    begin = to;
  }
}

/// A long history gets a first weight of its own, (W2 - W3) + W4 diag(q), which halves that layer's products. A short
/// one cannot repay the making of it. The choice depends on the row alone, so no score depends on its neighbours.
HWY_INLINE bool is_long(Segments lists, Index row) {
  constexpr Index kLeastLength = 16;
  return lists.end(row) - lists.begin(row) >= kLeastLength;
}

/// Calls `visit(row, from, to, packed)` for the short rows among those positions, where `packed` counts the positions
/// of the short rows before. Returns the number of them all.
template <class Visit>
HWY_INLINE Index for_short_rows(Segments lists, Index begin, Index end, const Visit& visit) {
  Index packed = 0;
  for_rows_within(lists, begin, end, [&](Index row, Index from, Index to) {
    if (is_long(lists, row)) return;
    visit(row, from, to, packed);
    packed += to - from;
  });
  return packed;
}

/// Writes [k, q * k] into x [rows, 2E] for the short rows' positions, and returns their number. Repeated keys leave k
/// out.
HWY_FLATTEN Index gather_inputs(const AttentionInputs& args, Index begin, Index end, float* x) {
  const Index width = args.keys.width;
  const bool needs_keys = args.keys.sources == nullptr;
  return for_short_rows(args.lists, begin, end, [&](Index row, Index from, Index to, Index packed) {
    const float* keys = args.keys.row(from);
    for_columns(width, [&](auto at) {
      const Floats query = at.load(args.query.row(row));
      for (Index event = 0; event < to - from; ++event) {
        float* target = x + (packed + event) * 2 * width;
        const Floats key = at.load(keys + event * width);
        if (needs_keys) at.store(key, target);
        at.store(query * key, target + width);
      }
    });
  });
}

// For a short row, the first layer adds the key's products, then those of q * k, then the row's terms. So starting from
// the key's sum changes no bit.
struct ForwardScratch {
  static constexpr Index kIndexesPerCacheLine = 8;

  TileMlpForward mlp;
  Output x;
  Output short_sums;  // [tile, H], for the short rows' positions
  Output hidden;
  Output key_terms;  // [distinct keys, H], if they are repeated
  Index folded_stride;
  Output folded;       // [E, H]: a long row's own weight
  Index* folded_rows;  // For each worker, this is the row whose weight it has, or -1.

  ForwardScratch(const AttentionInputs& args, ScratchAllocator& allocator)
      : mlp(args.mlp, allocator),
        x(allocator.take_per_worker(kTile * args.mlp.inputs(0))),
        short_sums(allocator.take_per_worker(kTile * args.row_terms.width)),
        hidden(allocator.take_per_worker(kTile * args.mlp.hidden_units())),
        key_terms{allocator.take<float>(args.keys.distinct.rows * args.row_terms.width), args.keys.distinct.rows,
                  args.row_terms.width},
        folded_stride(round_up(args.row_terms.width, kLanes)),
        folded(allocator.take_per_worker(args.keys.width * folded_stride)),
        folded_rows(allocator.take<Index>(allocator.workers() * kIndexesPerCacheLine)) {}

  void prepare(const AttentionInputs& args, ThreadPool& pool) const {
    mlp.prepare(args.mlp, pool);
    std::fill_n(folded_rows, folded.rows * kIndexesPerCacheLine, -1);
  }

  /// Where a tile's units lie: with the saved ones, or else in the worker's own memory.
  TileUnits units(const AttentionInputs& args, Index begin, int worker, float* scores) const {
    if (args.hidden.data != nullptr) return {args.mlp, args.hidden.data, args.hidden.rows, begin, scores};
    return {args.mlp, hidden.row(worker), kTile, 0, scores};
  }

  HWY_FLATTEN Strided<const float> weight_of_long_row(const AttentionInputs& args, Index row, int worker) const {
    const Index width = args.keys.width;
    if (std::exchange(folded_rows[worker * kIndexesPerCacheLine], row) != row) {
      for (Index input = 0; input < width; ++input) {
        const float* of_key = mlp.first_weight().from(input).data;
        const float* of_product = mlp.first_weight().from(width + input).data;
        const Floats query = args.query.row(row)[input];
        float* target = folded.row(worker) + input * folded_stride;
        for_columns(key_terms.width,
                    [=](auto at) { at.store(mul_add(at.load(of_product), query, at.load(of_key)), target); });
      }
    }
    return {folded.row(worker), folded_stride};
  }

  HWY_FLATTEN void start_short_rows(const AttentionInputs& args, Index begin, Index end, Index count, float* units,
                                    int worker) const {
    const Index width = key_terms.width;
    const Index inputs = args.mlp.inputs(0);
    const Index done = args.keys.sources != nullptr ? args.keys.width : 0;
    const bool is_last = args.mlp.count == 1;
    float* sums = short_sums.row(worker);
    if (done > 0) {
      for_short_rows(args.lists, begin, end, [&](Index, Index from, Index to, Index packed) {
        put_row(key_terms.row(args.keys.source(from)), (to - from) * width, sums + packed * width);
      });
    }
    gemm({count,
          width,
          inputs - done,
          as_is(x.row(worker) + done, inputs),
          mlp.first_weight().from(done),
          {sums, width},
          start_from(sums, width, done > 0)});
    for_short_rows(args.lists, begin, end, [&](Index row, Index from, Index to, Index packed) {
      const float* terms = args.row_terms.row(row);
      for (Index event = 0; event < to - from; ++event) {
        const float* source = sums + (packed + event) * width;
        float* target = units + (from - begin + event) * width;
        for_columns(width, [=](auto at) {
          const Floats sum = at.load(source) + at.load(terms);
          at.store(is_last ? sum : sigmoid(sum), target);
        });
      }
    });
  }

  /// Runs the first `layers` layers. `x` has the inputs of the `short_count` positions of short rows.
  void run(const AttentionInputs& args, int layers, Index begin, Index end, Index short_count, const TileUnits& tile,
           int worker) const {
    if (layers == 0) return;
    const Index width = key_terms.width;
    if (short_count > 0) start_short_rows(args, begin, end, short_count, tile.layers[0], worker);
    for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
      if (!is_long(args.lists, row)) return;
      float* units = tile.layers[0] + (from - begin) * width;
      gemm({to - from,
            width,
            args.keys.width,
            as_is(args.keys.row(from), args.keys.width),
            weight_of_long_row(args, row, worker),
            {units, width},
            {args.row_terms.row(row), 0}});
      TileMlpForward::activate(args.mlp, 0, to - from, units);
    });
    mlp.run(args.mlp, layers, end - begin, tile);
  }
};

/// Computes the keys' share of the first layer once for each group of short rows.
void compute_key_terms(const AttentionForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  const Segments lists = args.lists;
  const auto first_source = [&](Index row) {
    return row < 0 || lists.begin(row) == lists.end(row) ? -1 : args.keys.source(lists.begin(row));
  };
  for_rows(pool, lists.count, [&](Index row) {
    const Index source = first_source(row);
    if (source < 0 || is_long(lists, row) || source == first_source(row - 1)) return;
    gemm({lists.end(row) - lists.begin(row),
          scratch.key_terms.width,
          args.keys.width,
          as_is(args.keys.distinct.row(source), args.keys.width),
          scratch.mlp.first_weight().from(0),
          {scratch.key_terms.row(source), scratch.key_terms.width}});
  });
}

void forward(const AttentionForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  scratch.prepare(args, pool);
  if (args.keys.sources != nullptr) compute_key_terms(args, scratch, pool);
  pool.run_ranges(args.lists.positions(), kTile, [&](Index begin, Index end, int worker) {
    const TileUnits units = scratch.units(args, begin, worker, args.scores.row(begin));
    const Index short_count = gather_inputs(args, begin, end, scratch.x.row(worker));
    scratch.run(args, args.mlp.count, begin, end, short_count, units, worker);
  });
}

struct BackwardScratch {
  ForwardScratch forward;
  TileMlpBackward mlp;
  Output deltas;
  Index folded_stride;
  Output folded;   // [H, E]: a long row's own weight
  Output dfolded;  // [E, H]: its gradient so far
  float* row_parts;

  BackwardScratch(const AttentionBackward& args, ScratchAllocator& allocator)
      : forward(args, allocator),
        mlp(args.mlp, args.keys.rows, allocator),
        deltas(allocator.take_per_worker(kTile * (args.mlp.hidden_units() + 1))),
        folded_stride(round_up(args.keys.width, kLanes)),
        folded(allocator.take_per_worker(args.row_terms.width * folded_stride)),
        dfolded(allocator.take_per_worker(args.keys.width * args.row_terms.width)),
        row_parts(allocator.take<float>((args.lists.count + Slices::most(args.keys.rows, args.mlp.gradient_size())) *
                                        args.row_part_width())) {}
};

/// One tile of a slice on its way back through the first layer.
struct BackwardTile {
  const AttentionBackward& args;
  const BackwardScratch& scratch;
  int worker;
  Index slice;
  Index begin;
  Index end;
  bool is_first;  // of its slice
  bool is_last;
  const float* delta;  // [tile, H]: the gradient of the first layer's sums

  Index units() const { return args.row_terms.width; }
  /// Returns where this slice sums up the gradients of a row's terms and then of its query.
  float* part_of(Index row) const { return scratch.row_parts + (slice + row) * args.row_part_width(); }
  bool continues(Index row, Index from) const { return !is_first && from > args.lists.begin(row); }

  HWY_FLATTEN void sum_row_terms() const {
    for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
      put_sum_of_rows(delta + (from - begin) * units(), units(), to - from, units(), part_of(row),
                      continues(row, from));
    });
  }

  /// `x` has the `count` inputs of gather_inputs(), and is left with their gradient.
  HWY_FLATTEN void finish_short_rows(float* x, Index count) const {
    if (count == 0 && !is_first) return;
    const Input keys = args.keys;
    const Gradient dkeys = args.dkeys;
    const Index inputs = 2 * keys.width;
    const float* own = delta;
    if (count < end - begin) {
      float* gathered = scratch.forward.short_sums.row(worker);
      for_short_rows(args.lists, begin, end, [&](Index, Index from, Index to, Index packed) {
        put_row(delta + (from - begin) * units(), (to - from) * units(), gathered + packed * units());
      });
      own = gathered;
    }
    put_transposed_weight_gradient({own, units()}, units(), {x, inputs}, inputs, count,
                                   {scratch.mlp.partial(slice), units()}, !is_first);
    gemm({count, inputs, units(), as_is(own, units()), {args.mlp.weights[0].data, inputs}, {x, inputs}});
    for_short_rows(args.lists, begin, end, [&](Index row, Index from, Index to, Index packed) {
      for_columns(keys.width, [&](auto at) {
        const Floats query = at.load(args.query.row(row));
        Floats dquery = 0.0F;
        for (Index position = from; position < to; ++position) {
          const float* source = x + (packed + position - from) * inputs;
          const Floats dproduct = at.load(source + keys.width);
          dquery = mul_add(dproduct, at.load(keys.row(position)), dquery);
          put(at, mul_add(dproduct, query, at.load(source)), dkeys.row(position), dkeys.add);
        }
        put(at, dquery, part_of(row) + units(), continues(row, from));
      });
    });
  }

  HWY_FLATTEN void finish_long_row(Index row, Index from, Index to) const {
    const Index width = args.keys.width;
    const Input weight = args.mlp.weights[0];
    const Index stride = scratch.folded_stride;
    const float* own = delta + (from - begin) * units();
    float* folded = scratch.folded.row(worker);
    float* dfolded = scratch.dfolded.row(worker);
    if (!continues(row, from)) {
      for_columns(width, [&](auto at) {
        const Floats query = at.load(args.query.row(row));
        for (Index unit = 0; unit < weight.rows; ++unit)
          at.store(mul_add(at.load(weight.row(unit) + width), query, at.load(weight.row(unit))),
                   folded + unit * stride);
      });
    }
    gemm({to - from,
          width,
          units(),
          as_is(own, units()),
          {folded, stride},
          {args.dkeys.row(from), width},
          start_from(args.dkeys.row(from), width, args.dkeys.add)});
    put_transposed_weight_gradient({own, units()}, units(), {args.keys.row(from), width}, width, to - from,
                                   {dfolded, units()}, continues(row, from));
    if (to < args.lists.end(row) && !is_last) return;

    for (Index input = 0; input < width; ++input, dfolded += weight.rows) {
      const float* of_product = scratch.forward.mlp.first_weight().from(width + input).data;
      float* dof_key = scratch.mlp.partial(slice) + input * weight.rows;
      float* dof_product = dof_key + width * weight.rows;
      const Floats query = args.query.row(row)[input];
      Floats dquery = 0.0F;
      for_columns(weight.rows, [&](auto at) {
        const Floats gradient = at.load(dfolded);
        put(at, gradient, dof_key, true);
        at.store(mul_add(gradient, query, at.load(dof_product)), dof_product);
        dquery = mul_add(gradient, at.load(of_product), dquery);
      });
      part_of(row)[weight.rows + input] = sum_of_lanes(dquery);
    }
  }
};

void backward(const AttentionBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  const Index positions = args.lists.positions();
  const Slices slices(positions, args.mlp.gradient_size());
  const bool recomputes = args.hidden.data == nullptr;
  scratch.forward.prepare(args, pool);
  pool.run_ranges(positions, slices.size, [&](Index slice_begin, Index slice_end, int worker) {
    const Index slice = slice_begin / slices.size;
    float* x = scratch.forward.x.row(worker);
    const TileUnits deltas(args.mlp, scratch.deltas.row(worker));
    for (Index begin = slice_begin; begin < slice_end; begin += kTile) {
      const Index end = std::min(slice_end, begin + kTile);
      const TileUnits units = scratch.forward.units(args, begin, worker, nullptr);
      const Index short_count = gather_inputs(args, begin, end, x);
      if (recomputes) scratch.forward.run(args, args.mlp.count - 1, begin, end, short_count, units, worker);
      put_row(args.dscores.row(begin), end - begin, deltas.layers[args.mlp.count - 1]);
      scratch.mlp.run(args.mlp, end - begin, units, deltas, slice, begin == slice_begin);
      const BackwardTile tile{
          args, scratch, worker, slice, begin, end, begin == slice_begin, end == slice_end, deltas.layers[0]};
      tile.sum_row_terms();
      tile.finish_short_rows(x, short_count);
      for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
        if (is_long(args.lists, row)) tile.finish_long_row(row, from, to);
      });
    }
  });
  scratch.mlp.merge(args.mlp, slices.count, args.dmlp, pool);
  for_rows(pool, args.lists.count, [&](Index row) {
    const Index units = args.row_terms.width;
    const float* parts = scratch.row_parts;
    for_columns(units, [&](auto at) { merge_row_parts(args, parts, slices.size, row, at, args.drow_terms); });
    for_columns(args.query.width,
                [&](auto at) { merge_row_parts(args, parts + units, slices.size, row, at, args.dquery); });
  });
}

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  kernels.add(fold);
  kernels.add(unfold);
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_attention_kernels)
