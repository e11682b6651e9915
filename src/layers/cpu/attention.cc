#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/attention.cc"
#include <hwy/foreach_target.h>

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

/// x [rows, 2E] = [k, q * k]. Repeated keys leave k out.
HWY_FLATTEN void gather_inputs(const AttentionInputs& args, Index begin, Index end, float* x) {
  const Index width = args.keys.width;
  const bool needs_keys = args.keys.sources == nullptr;
  for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
    const float* keys = args.keys.row(from);
    for_columns(width, [&](auto at) {
      const Floats query = at.load(args.query.row(row));
      for (Index position = from; position < to; ++position) {
        float* target = x + (position - begin) * 2 * width;
        const Floats key = at.load(keys + (position - from) * width);
        if (needs_keys) at.store(key, target);
        at.store(query * key, target + width);
      }
    });
  });
}

HWY_FLATTEN void finish_first_layer(const AttentionInputs& args, Index begin, Index end, float* units) {
  const Input terms = args.row_terms;
  const bool is_last = args.mlp.count == 1;
  for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
    for (Index position = from; position < to; ++position) {
      float* own = units + (position - begin) * terms.width;
      for_columns(terms.width, [=](auto at) {
        const Floats sum = at.load(own) + at.load(terms.row(row));
        at.store(is_last ? sum : sigmoid(sum), own);
      });
    }
  });
}

// The first layer adds the key's products, then those of q * k, then the row's terms. So starting from the key's sum
// changes no bit.
struct ForwardScratch {
  TileMlpForward mlp;
  Output x;
  Output hidden;
  Output key_terms;  // [distinct keys, H], if they are repeated

  ForwardScratch(const AttentionInputs& args, ScratchAllocator& allocator)
      : mlp(args.mlp, allocator),
        x(allocator.take_per_worker(kTile * args.mlp.inputs(0))),
        hidden(allocator.take_per_worker(kTile * args.mlp.hidden_units())),
        key_terms{allocator.take<float>(args.keys.distinct.rows * args.row_terms.width), args.keys.distinct.rows,
                  args.row_terms.width} {}

  /// Where a tile's units lie: with the saved ones, or else in the worker's own memory.
  TileUnits units(const AttentionInputs& args, Index begin, int worker, float* scores) const {
    if (args.hidden.data != nullptr) return {args.mlp, args.hidden.data, args.hidden.rows, begin, scores};
    return {args.mlp, hidden.row(worker), kTile, 0, scores};
  }

  /// Runs the first `layers` layers on the inputs in `x`.
  void run(const AttentionInputs& args, int layers, Index begin, Index end, const TileUnits& tile, int worker) const {
    if (layers == 0) return;
    const Index width = key_terms.width;
    const Index inputs = args.mlp.inputs(0);
    const Index done = args.keys.sources != nullptr ? args.keys.width : 0;
    float* first = tile.layers[0];
    if (done > 0) {
      for_rows_within(args.lists, begin, end, [&](Index, Index from, Index to) {
        put_row(key_terms.row(args.keys.source(from)), (to - from) * width, first + (from - begin) * width);
      });
    }
    gemm({end - begin,
          width,
          inputs - done,
          as_is(x.row(worker) + done, inputs),
          mlp.first_weight().from(done),
          {first, width},
          start_from(first, width, done > 0)});
    finish_first_layer(args, begin, end, first);
    mlp.run(args.mlp, 1, layers, first, end - begin, tile);
  }
};

void forward(const AttentionForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  scratch.mlp.prepare(args.mlp, pool);
  const Input keys = args.keys.distinct;
  const Output terms = scratch.key_terms;
  pool.run_ranges(keys.live_rows(), kTile, [&](Index begin, Index end, int) {
    gemm({end - begin,
          terms.width,
          keys.width,
          as_is(keys.row(begin), keys.width),
          scratch.mlp.first_weight().from(0),
          {terms.row(begin), terms.width}});
  });
  pool.run_ranges(args.lists.positions(), kTile, [&](Index begin, Index end, int worker) {
    const TileUnits units = scratch.units(args, begin, worker, args.scores.row(begin));
    gather_inputs(args, begin, end, scratch.x.row(worker));
    scratch.run(args, args.mlp.count, begin, end, units, worker);
  });
}

struct BackwardScratch {
  ForwardScratch forward;
  TileMlpBackward mlp;
  Output deltas;
  float* row_parts;

  BackwardScratch(const AttentionBackward& args, ScratchAllocator& allocator)
      : forward(args, allocator),
        mlp(args.mlp, args.keys.rows, allocator),
        deltas(allocator.take_per_worker(kTile * (args.mlp.hidden_units() + 1))),
        row_parts(allocator.take<float>((args.lists.count + Slices::most(args.keys.rows, args.mlp.gradient_size())) *
                                        args.row_part_width())) {}
};

/// Hands a tile's input gradient `dx` and first-layer gradient `delta` on to the keys and to the rows' parts.
HWY_FLATTEN void scatter_gradients(const AttentionBackward& args, Index begin, Index end, const float* dx,
                                   const float* delta, float* slice_parts, bool first_tile) {
  const Input keys = args.keys;
  const Gradient dkeys = args.dkeys;
  const Index units = args.row_terms.width;
  for_rows_within(args.lists, begin, end, [&](Index row, Index from, Index to) {
    float* part = slice_parts + row * args.row_part_width();
    const bool continues = !first_tile && from > args.lists.begin(row);
    put_sum_of_rows(delta + (from - begin) * units, units, to - from, units, part, continues);
    for_columns(keys.width, [&](auto at) {
      const Floats query = at.load(args.query.row(row));
      Floats dquery = 0.0F;
      for (Index position = from; position < to; ++position) {
        const float* source = dx + (position - begin) * 2 * keys.width;
        const Floats dproduct = at.load(source + keys.width);
        dquery = mul_add(dproduct, at.load(keys.row(position)), dquery);
        put(at, mul_add(dproduct, query, at.load(source)), dkeys.row(position), dkeys.add);
      }
      put(at, dquery, part + units, continues);
    });
  });
}

void backward(const AttentionBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  const Index positions = args.lists.positions();
  const Slices slices(positions, args.mlp.gradient_size());
  const bool recomputes = args.hidden.data == nullptr;
  if (recomputes) scratch.forward.mlp.prepare(args.mlp, pool);
  pool.run_ranges(positions, slices.size, [&](Index slice_begin, Index slice_end, int worker) {
    const Index slice = slice_begin / slices.size;
    float* x = scratch.forward.x.row(worker);
    const TileUnits deltas(args.mlp, scratch.deltas.row(worker));
    for (Index begin = slice_begin; begin < slice_end; begin += kTile) {
      const Index end = std::min(slice_end, begin + kTile);
      const TileUnits units = scratch.forward.units(args, begin, worker, nullptr);
      gather_inputs(args, begin, end, x);
      if (recomputes) scratch.forward.run(args, args.mlp.count - 1, begin, end, units, worker);
      put_row(args.dscores.row(begin), end - begin, deltas.layers[args.mlp.count - 1]);
      scratch.mlp.run(args.mlp, 0, x, end - begin, units, deltas, slice, begin == slice_begin);
      scatter_gradients(args, begin, end, x, deltas.layers[0], scratch.row_parts + slice * args.row_part_width(),
                        begin == slice_begin);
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

#if HWY_ONCE
DIN_EXPORT_CPU_KERNELS(add_attention_kernels)
#endif
