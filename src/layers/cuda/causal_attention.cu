// Each history is cut into tiles of 64 events from its own start, so its bits depend on no other. A block takes one
// head through the tiles that begin within a span of the batch's positions. The weights of a pair of tiles pass through
// registers and shared memory alone.
#include "core/cuda/computed_factors.h"
#include "core/cuda/exponential_sum.h"
#include "core/cuda/kernels.h"
#include "layers/causal_attention.h"

namespace din::cuda::causal_attention_kernels {
namespace {

constexpr int kSpan = 16;

DIN_HOST_DEVICE Index blocks_of(const CausalAttention& args) { return ceil_div(args.qkv.rows, kSpan) * args.heads(); }

/// One head of one history. Its tiles go by the number of their first event.
struct Head {
  const CausalAttention& args;
  ComputedFactors factors;
  int number;
  int first;  // position
  int length;

  DIN_MATH int width() const { return static_cast<int>(args.head_width); }
  DIN_MATH int events_in(int tile) const { return in_tile(length, tile); }

  /// Returns its columns of a matrix that is laid out as `qkv` or as the result.
  template <class T>
  DIN_MATH Corner in(const Matrix<T>& matrix, int tile, CausalAttention::Part part = CausalAttention::kQueries) const {
    return {matrix.row(first + tile) + args.column_of(part, number), static_cast<int>(matrix.width), events_in(tile),
            width()};
  }

  /// Returns the products of the rows of one tile with those of another.
  DIN_MATH ProductSums products(const Corner& left, const Corner& right) const {
    ProductSums sums;
    factors.fill(left_tile<false>(), left);
    factors.fill(right_tile<false>(), right);
    factors.multiply<false, false>(sums, left.rows, right.rows, width());
    return sums;
  }

  DIN_MATH bool sees(int query, int key) const { return key <= query && query < length; }

  DIN_MATH ProductSums logits(int queries, int keys) const {
    ProductSums sums = products(in(args.qkv, queries), in(args.qkv, keys, CausalAttention::kKeys));
    ProductSums::for_cells([&](int lower, int column, int panel, int cell) {
      const int query = queries + ProductSums::row(lower);
      const int key = keys + column;
      float& logit = sums.cells[panel][cell];
      logit = sees(query, key) ? mul_add(logit, args.scale, args.by_distance.row(query - key)[number])
                               : ExponentialSum::kNothing;
    });
    return sums;
  }

  /// Adds `cells` [queries, keys] times the rows of `right`. With kByKey it takes the transpose of the cells.
  template <bool kByKey>
  DIN_MATH void add_weighted(const ProductSums& cells, const Corner& right, int rows, ProductSums& sums) const {
    ProductSums::for_cells([&](int lower, int column, int panel, int cell) {
      const int row = ProductSums::row(lower);
      left_tile<kByKey>().at(kByKey ? column : row, kByKey ? row : column) = factors.word_of(cells.cells[panel][cell]);
    });
    factors.fill(right_tile<true>(), right);
    factors.multiply<kByKey, true>(sums, rows, width(), right.rows);
  }

  DIN_MATH void put(const ProductSums& sums, float factor, const Gradient& target, int tile,
                    CausalAttention::Part part) const {
    for_sums(sums, events_in(tile), width(), [&](int row, int column, float sum) {
      target.put((first + tile + row) * target.width + args.column_of(part, number) + column, sum * factor);
    });
  }
};

template <class Visit>
DIN_MATH void for_tiles(const CausalAttention& args, ComputedFactors factors, int block, const Visit& visit) {
  const auto heads = static_cast<int>(args.heads());
  const Index end = least((block / heads + 1) * Index{kSpan}, args.lists.positions());
  DIN_UNROLL_BY(1)
  for (int position = block / heads * kSpan; position < end; ++position) {
    const Index list = args.lists.owner(position);
    const auto first = static_cast<int>(args.lists.begin(list));
    if ((position - first) % kTileSide == 0)
      visit(Head{args, factors, block % heads, first, static_cast<int>(args.lists.end(list)) - first},
            position - first);
  }
}

// A tile of queries goes through the keys twice: for the totals of its softmaxes, and then for its weighted values.
__global__ void __launch_bounds__(kBlockThreads, 2)
    causal_attention_forward(const __grid_constant__ CausalAttentionForward args, ComputedFactors factors) {
  for_tiles(args, factors, static_cast<int>(blockIdx.x), [&](const Head& head, int queries) {
    ExponentialSum totals[2];
    ProductSums logits;
    for (int keys = 0; keys <= queries; keys += kTileSide) {
      logits = head.logits(queries, keys);
      add_exponentials(logits, totals);
    }
    auto* of_warps = reinterpret_cast<ExponentialSum*>(ComputedFactors::row_terms());  // [rows, left and right]
    DIN_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      totals[lower].join_lanes();
      if (thread_in_block() % 4 == 0)
        of_warps[2 * ProductSums::row(lower) + (ProductSums::warp_column() > 0 ? 1 : 0)] = totals[lower];
    }
    __syncthreads();  // Both warps of each row have left their sums.
    float log_totals[2];
    DIN_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const int row = ProductSums::row(lower);
      ExponentialSum total = of_warps[Index{2} * row];
      total.add(of_warps[2 * row + 1]);
      log_totals[lower] = total.largest + logf(total.scaled);
      if (row < head.events_in(queries) && thread_in_block() % 4 == 0 && ProductSums::warp_column() == 0)
        args.log_totals.row(head.first + queries + row)[head.number] = log_totals[lower];
    }

    ProductSums sums;
    for (int keys = queries; keys >= 0; keys -= kTileSide) {
      if (keys < queries) logits = head.logits(queries, keys);
      ProductSums::for_cells([&](int lower, int, int panel, int cell) {
        logits.cells[panel][cell] = expf(logits.cells[panel][cell] - log_totals[lower]);
      });
      head.add_weighted<false>(logits, head.in(args.qkv, keys, CausalAttention::kValues), head.events_in(queries),
                               sums);
    }
    head.put(sums, 1, {args.y}, queries, CausalAttention::kQueries);
  });
}

/// The weights of a pair of tiles, and the gradients of their logits. Both are 0 where a query does not see a key.
struct TileGradients {
  ProductSums weights;
  ProductSums dlogits;

  DIN_MATH TileGradients(const CausalAttentionBackward& args, const Head& head, int queries, int keys) {
    const Corner dy = head.in(args.dy, queries);
    weights = head.logits(queries, keys);
    dlogits = head.products(dy, head.in(args.qkv, keys, CausalAttention::kValues));
    float* means = ComputedFactors::row_terms();
    ComputedFactors::put_row_products(dy.data, head.in(args.y, queries).data, dy.stride, dy.rows, dy.columns, means);
    ProductSums::for_cells([&](int lower, int column, int panel, int cell) {
      const int row = ProductSums::row(lower);
      const bool is_seen = head.sees(queries + row, keys + column);
      float& weight = weights.cells[panel][cell];
      weight = is_seen ? expf(weight - args.log_totals.row(head.first + queries + row)[head.number]) : 0;
      dlogits.cells[panel][cell] = is_seen ? weight * (dlogits.cells[panel][cell] - means[row]) : 0;
    });
  }
};

/// Adds each diagonal of the left tile, which holds the logits' gradients, to the gradient of its distance's bias.
DIN_MATH void add_diagonals(const Head& head, int distance_of_tiles, float* dbiases) {
  const int offset = thread_in_block() - (kTileSide - 1);  // of the row from the column
  const int distance = distance_of_tiles + offset;
  if (offset < kTileSide && distance >= 0 && distance < head.length) {
    float sum = 0;
    DIN_UNROLL_BY(4)
    for (int row = offset > 0 ? offset : 0; row < kTileSide && row - offset < kTileSide; ++row)
      sum += __uint_as_float(left_tile<false>().at(row, row - offset));
    dbiases[distance * head.args.heads() + head.number] += sum;
  }
  __syncthreads();  // The tile may be filled again.
}

// The first half of the blocks take their tiles as queries, through the earlier keys. The others take them as keys.
__global__ void __launch_bounds__(kBlockThreads, 2)
    causal_attention_backward(const __grid_constant__ CausalAttentionBackward args, Output dbiases,
                              ComputedFactors factors) {
  const auto block = static_cast<int>(blockIdx.x % blocks_of(args));
  if (blockIdx.x >= blocks_of(args)) {
    return for_tiles(args, factors, block, [&](const Head& head, int keys) {
      ProductSums dkeys;
      ProductSums dvalues;
      for (int queries = keys; queries < head.length; queries += kTileSide) {
        const TileGradients tile(args, head, queries, keys);
        head.add_weighted<true>(tile.weights, head.in(args.dy, queries), head.events_in(keys), dvalues);
        head.add_weighted<true>(tile.dlogits, head.in(args.qkv, queries), head.events_in(keys), dkeys);
      }
      head.put(dkeys, args.scale, args.dqkv, keys, CausalAttention::kKeys);
      head.put(dvalues, 1, args.dqkv, keys, CausalAttention::kValues);
    });
  }
  float* own_dbiases = dbiases.row(block / args.heads());
  for (Index distance = thread_in_block(); distance < args.longest(); distance += kBlockThreads)
    own_dbiases[distance * args.heads() + block % args.heads()] = 0;
  for_tiles(args, factors, block, [&](const Head& head, int queries) {
    ProductSums dqueries;
    for (int keys = 0; keys <= queries; keys += kTileSide) {
      head.add_weighted<false>(TileGradients(args, head, queries, keys).dlogits,
                               head.in(args.qkv, keys, CausalAttention::kKeys), head.events_in(queries), dqueries);
      add_diagonals(head, queries - keys, own_dbiases);
    }
    head.put(dqueries, args.scale, args.dqkv, queries, CausalAttention::kQueries);
  });
}

Accesses reads_of(const CausalAttention& args) {
  return {{args.lists, owners_of(args.lists, args.qkv.rows), args.qkv, args.by_distance}, {}};
}

void forward(const CausalAttentionForward& args, JobQueue& queue) {
  Accesses accesses = reads_of(args);
  accesses.add({{}, {args.y, args.log_totals}});
  queue.add_launch(
      accesses, [=](Stream& stream) { launch_with_factors(causal_attention_forward, stream, blocks_of(args), args); });
}

struct BackwardScratch {
  Output dbiases;  // [spans, longest * A]
  SumOfRows total;

  BackwardScratch(const CausalAttentionBackward& args, ScratchAllocator& allocator)
      : dbiases{allocator.take<float>(blocks_of(args) * args.longest()), blocks_of(args) / args.heads(),
                args.by_distance.size()},
        total({dbiases.data, dbiases.rows, dbiases.width}, args.dby_distance, allocator) {}
};

void backward(const CausalAttentionBackward& args, const BackwardScratch& scratch, JobQueue& queue) {
  Accesses accesses = reads_of(args);
  accesses.add({{args.log_totals, args.y, args.dy}, {args.dqkv, scratch.dbiases}});
  queue.add_launch(accesses, [=](Stream& stream) {
    launch_with_factors(causal_attention_backward, stream, 2 * blocks_of(args), args, scratch.dbiases);
  });
  queue.add(OverTiles<SumOfRows>{scratch.total});
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::causal_attention_kernels
