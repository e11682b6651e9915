// A task takes one head through the histories that start within a span of positions. A block of queries meets the keys
// up to its last, so its weights stay in the first-level cache, and the upper triangle is never computed.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/causal_attention.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/gemm.h"
#include "layers/causal_attention.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kSpan = 64;
constexpr Index kBlockQueries = 2 * kGemmRows;

Index tasks_for(const CausalAttention& args, Index positions) { return ceil_div(positions, kSpan) * args.heads(); }

/// Returns the room for a row with a number for each key. Such rows do not lie a power of two apart.
Index pitch_for(Index keys) { return round_up(keys + kBlockQueries, 32) + 16; }

/// One head of one history.
struct Head {
  const CausalAttention& args;
  Index number;
  Index first;  // position
  Index length;

  Strided<const float> part(CausalAttention::Part which, Index event = 0) const {
    return {args.qkv.row(first + event) + args.column_of(which, number), args.qkv.width};
  }

  /// Returns its columns of a matrix that is laid out as `qkv` or as the result, from one of its events on.
  template <class T>
  Strided<T> in(const Matrix<T>& matrix, Index event, CausalAttention::Part which = CausalAttention::kQueries) const {
    return {matrix.row(first + event) + args.column_of(which, number), matrix.width};
  }

  Index pitch() const { return pitch_for(length); }
  float& log_total(Index event) const { return args.log_totals.row(first + event)[number]; }

  /// Writes that part as [D, pitch()], with zeros up to a whole vector.
  void transpose_into(CausalAttention::Part which, float* target) const {
    for (Index row = 0; row < args.head_width; ++row)
      Whole{(length - 1) / kLanes * kLanes}.store(0.0F, target + row * pitch());
    transpose(part(which), length, args.head_width, {target, pitch()});
  }

  /// Multiplies the rows from `begin` up to `end` of `left` with a transposed part, as far as those events see it.
  void multiply_block(Strided<const float> left, const float* right, Index begin, Index end, float* target) const {
    gemm({end - begin,
          round_up(end, kLanes),
          args.head_width,
          as_is(left.data, left.stride),
          {right, pitch()},
          {target, pitch()}});
  }
};

template <class Visit>
HWY_INLINE void for_heads(const CausalAttention& args, Index task, const Visit& visit) {
  const Index first = task / args.heads() * kSpan;
  const std::int32_t* end = args.lists.offsets + args.lists.count;
  for (const auto* offset = std::lower_bound(args.lists.offsets, end, first); offset < end && *offset < first + kSpan;
       ++offset) {
    if (offset[1] > offset[0]) visit(Head{args, task % args.heads(), offset[0], offset[1] - offset[0]});
  }
}

/// Each head's biases from the greatest distance down to 0, and then numbers that mask the future. So a query finds
/// those of all keys side by side, from `longest - 1 - query` on.
class Biases {
 public:
  Biases(const CausalAttention& args, ScratchAllocator& allocator)
      : table_{allocator.take<float>(args.heads() * pitch_for(args.longest())), args.heads(),
               pitch_for(args.longest())} {}

  void fill(const CausalAttention& args) const {
    std::fill_n(table_.data, table_.size(), -1e30F);
    for (Index head = 0; head < args.heads(); ++head) {
      for (Index distance = 0; distance < args.longest(); ++distance)
        table_.row(head)[args.longest() - 1 - distance] = args.by_distance.row(distance)[head];
    }
  }

  const float* of(const Head& head, Index query) const {
    return table_.row(head.number) + head.args.longest() - 1 - query;
  }

 private:
  Output table_;
};

struct ForwardScratch {
  Biases biases;
  Output keys;     // [workers, D * pitch]
  Output weights;  // [workers, kBlockQueries * pitch]

  ForwardScratch(const CausalAttention& args, ScratchAllocator& allocator)
      : biases(args, allocator),
        keys(allocator.take_per_worker(args.head_width * pitch_for(args.longest()))),
        weights(allocator.take_per_worker(kBlockQueries * pitch_for(args.longest()))) {}
};

/// Turns a query's products with the keys into their weights, and returns the logarithm of their total.
HWY_INLINE float take_softmax(float* row, Index keys, float scale, const float* biases) {
  Floats largest = -1e30F;
  for (Whole at{0}; at.column < keys; at.column += kLanes) {
    const Floats logits = mul_add(at.load(row), scale, at.load(biases));
    at.store(logits, row);
    largest = hn::Max(largest.raw, logits.raw);
  }
  const float top = hn::GetLane(hn::MaxOfLanes(Tag(), largest.raw));
  Floats sums = 0.0F;
  for (Whole at{0}; at.column < keys; at.column += kLanes) {
    const Floats weights = exp_of_minus(top - at.load(row), 0.0F);
    at.store(weights, row);
    sums = sums + weights;
  }
  const float total = sum_of_lanes(sums);
  for (Whole at{0}; at.column < keys; at.column += kLanes) at.store(at.load(row) * (1 / total), row);
  return top + logf(total);
}

void forward(const CausalAttentionForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  scratch.biases.fill(args);
  pool.run(tasks_for(args, args.lists.positions()), [&](Index task, int worker) {
    float* keys = scratch.keys.row(worker);
    float* weights = scratch.weights.row(worker);
    for_heads(args, task, [&](const Head& head) {
      head.transpose_into(CausalAttention::kKeys, keys);
      for (Index begin = 0; begin < head.length; begin += kBlockQueries) {
        const Index end = std::min(begin + kBlockQueries, head.length);
        head.multiply_block(head.part(CausalAttention::kQueries, begin), keys, begin, end, weights);
        for (Index query = begin; query < end; ++query)
          head.log_total(query) =
              take_softmax(weights + (query - begin) * head.pitch(), end, args.scale, scratch.biases.of(head, query));
        gemm({end - begin, args.head_width, end, as_is(weights, head.pitch()), head.part(CausalAttention::kValues),
              head.in(args.y, begin)});
      }
    });
  });
}

struct BackwardScratch : ForwardScratch {
  Output values;   // as the keys
  Output dlogits;  // as the weights
  Output dbiases;  // [tasks, pitch], each in the order of Biases

  BackwardScratch(const CausalAttention& args, ScratchAllocator& allocator)
      : ForwardScratch(args, allocator),
        values(allocator.take_per_worker(keys.width)),
        dlogits(allocator.take_per_worker(weights.width)),
        dbiases{allocator.take<float>(tasks_for(args, args.qkv.rows) * pitch_for(args.longest())),
                tasks_for(args, args.qkv.rows), pitch_for(args.longest())} {}
};

void differentiate_head(const CausalAttentionBackward& args, const BackwardScratch& scratch, const Head& head,
                        int worker, float* dbiases) {
  const Index width = args.head_width;
  const Index pitch = head.pitch();
  float* weights = scratch.weights.row(worker);
  float* dlogits = scratch.dlogits.row(worker);
  head.transpose_into(CausalAttention::kKeys, scratch.keys.row(worker));
  head.transpose_into(CausalAttention::kValues, scratch.values.row(worker));
  const Strided<float> dkeys = head.in(args.dqkv, 0, CausalAttention::kKeys);
  const Strided<float> dvalues = head.in(args.dqkv, 0, CausalAttention::kValues);
  // The last block comes first. It reaches every key, and so is the one that overwrites their gradients.
  for (Index end = head.length, begin = 0; end > 0; end = begin) {
    begin = std::max<Index>(end - kBlockQueries, 0);
    const Strided<const float> queries = head.part(CausalAttention::kQueries, begin);
    const Strided<const float> dy = head.in(args.dy, begin);
    head.multiply_block(queries, scratch.keys.row(worker), begin, end, weights);
    head.multiply_block(dy, scratch.values.row(worker), begin, end, dlogits);
    for (Index query = begin; query < end; ++query) {
      float* own_weights = weights + (query - begin) * pitch;
      float* own_dlogits = dlogits + (query - begin) * pitch;
      float* own_dbiases = dbiases + args.longest() - 1 - query;
      const float* biases = scratch.biases.of(head, query);
      const float mean = dot(head.in(args.dy, query).data, head.in(args.y, query).data, width);
      const float log_total = head.log_total(query);
      const float scale = args.scale;
      for (Whole at{0}; at.column < end; at.column += kLanes) {
        const Floats weight = exp_of_minus(log_total - mul_add(at.load(own_weights), scale, at.load(biases)), 0.0F);
        const Floats dlogit = weight * (at.load(own_dlogits) - mean);
        at.store(weight, own_weights);
        at.store(dlogit * scale, own_dlogits);
        put(at, dlogit, own_dbiases, true);
      }
    }
    const bool adds = args.dqkv.add || end < head.length;
    const Strided<float> dqueries = head.in(args.dqkv, begin);
    gemm({end - begin, width, end, as_is(dlogits, pitch), head.part(CausalAttention::kKeys), dqueries,
          start_from(dqueries.data, dqueries.stride, args.dqkv.add)});
    gemm({end, width, end - begin, transposed(dlogits, pitch), queries, dkeys,
          start_from(dkeys.data, dkeys.stride, adds)});
    gemm({end, width, end - begin, transposed(weights, pitch), dy, dvalues,
          start_from(dvalues.data, dvalues.stride, adds)});
  }
}

void backward(const CausalAttentionBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  scratch.biases.fill(args);
  const Index tasks = tasks_for(args, args.lists.positions());
  const Index pitch = scratch.dbiases.width;
  pool.run(tasks, [&](Index task, int worker) {
    std::fill_n(scratch.dbiases.row(task), pitch, 0.0F);
    for_heads(args, task,
              [&](const Head& head) { differentiate_head(args, scratch, head, worker, scratch.dbiases.row(task)); });
  });
  float* total = scratch.dlogits.data;
  for (Index head = 0; head < args.heads(); ++head) {
    put_sum_of_rows(scratch.dbiases.row(head), args.heads() * pitch, tasks / args.heads(), args.longest(), total,
                    false);
    for (Index distance = 0; distance < args.longest(); ++distance)
      args.dby_distance.put(distance * args.heads() + head, total[args.longest() - 1 - distance]);
  }
}

}  // namespace

void add_causal_attention_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_causal_attention_kernels)
