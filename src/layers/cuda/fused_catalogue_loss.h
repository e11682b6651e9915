// The catalogue's softmax in tf32. A kernel for each direction goes over the tiles of clicks by items, whose logits
// never leave its registers. Each of its blocks has one tile of one side and a *split* of the other side's tiles, and
// small jobs then join the splits in order.
#pragma once

#include "core/cuda/exponential_sum.h"
#include "core/cuda/kernels.h"
#include "layers/catalogue_loss.h"

namespace din::cuda::fused_catalogue_loss_kernels {

/// Returns the splits that give so many blocks of one side enough company to fill a large GPU.
inline Index splits_for(Index own_blocks, Index other_rows) {
  return std::clamp<Index>(264 / own_blocks, 1, ceil_div(other_rows, kTileSide));
}

struct ForwardScratch {
  Index splits;
  Matrix<ExponentialSum> rivals;  // [C, 2 * splits]: a tile's left and right warps each leave their own
  TotalSum total;

  ForwardScratch(const FusedCatalogueForward& args, ScratchAllocator& allocator)
      : splits(splits_for(ceil_div(args.clicks(), kTileSide), args.items.rows)),
        rivals{allocator.take<ExponentialSum>(args.clicks() * 2 * splits), args.clicks(), 2 * splits},
        total(args.clicks(), allocator) {}
};

/// One side's gradient, before the factor that only the device knows: each split's sum of the other side's vectors,
/// weighted by their shares of the softmax.
struct WeightedSums {
  /// A block keeps so many columns, and computes the logits again for any further ones.
  static constexpr int kBlockColumns = 2 * kTileSide;

  Index rows;
  Index width;
  Index splits;
  float* data;  // [splits, rows, width]

  WeightedSums(Index own_rows, Index other_rows, Index columns, ScratchAllocator& allocator)
      : rows(own_rows),
        width(columns),
        splits(splits_for(2 * blocks_a_split(), other_rows)),
        data(allocator.take<float>(splits * rows * width)) {}

  DIN_HOST_DEVICE Index blocks_a_split() const { return ceil_div(rows, kTileSide) * ceil_div(width, kBlockColumns); }
  DIN_HOST_DEVICE Index blocks() const { return splits * blocks_a_split(); }
  Region region() const { return {data, splits * rows * width}; }

  template <class At>
  DIN_MATH auto total(Index row, At at) const {
    auto sum = at.load(data + row * width);
    DIN_UNROLL_BY(2)
    for (Index split = 1; split < splits; ++split) sum = sum + at.load(data + (split * rows + row) * width);
    return sum;
  }
};

struct BackwardScratch {
  WeightedSums of_clicks;
  WeightedSums of_items;

  BackwardScratch(const FusedCatalogueBackward& args, ScratchAllocator& allocator)
      : of_clicks(args.clicks(), args.items.rows, args.items.width, allocator),
        of_items(args.items.rows, args.clicks(), args.items.width, allocator) {}
};

// These two are in tensor_core_catalogue_loss.cu.
void sum_rivals(const FusedCatalogueForward& args, const ForwardScratch& scratch, const Stream& stream);
void sum_weighted_vectors(const FusedCatalogueBackward& args, const BackwardScratch& scratch, const Stream& stream);

// One warp takes one click. Its own logit is in float32.
struct SummariseClicks : FusedCatalogueSoftmax {
  Matrix<ExponentialSum> rivals;

  Accesses accesses() const { return {{users, targets, weights, rivals}, {summaries}}; }
  Index blocks() const { return blocks_for_warps(clicks()); }
  DIN_MATH void run(JobBlock block) const {
    block.for_items_by_warps(clicks(), [&](Index click, int lane) {
      const Index row = click * rows_a_click;
      const float own = warp_dot(users.row(row), targets.row(row), users.width, lane) * scale;
      ExponentialSum of_lane;
      for (Index part = lane; part < rivals.width; part += kWarp) of_lane.add(rivals.row(click)[part]);
      const float top = fmaxf(own, warp_max(of_lane.largest));
      const float of_rivals = warp_sum(of_lane.scaled * expf(of_lane.largest - top));
      const float total = of_rivals + expf(own - top);
      const float log_total = logf(total) + top;
      const float weight = weight_of(click);  // A weight of 0 makes the first number infinite, and all shares 0.
      if (lane == 0)
        summaries.row(click)[0] = {log_total - logf(weight), -of_rivals / total * weight, (log_total - own) * weight};
    });
  }
};

struct MeanLoss {
  Matrix<ClickSummary> summaries;
  Output loss;
  TotalSum total;

  Accesses accesses() const { return {{summaries}, {loss, total.region()}}; }
  Index blocks() const { return total.blocks(); }
  DIN_MATH void run(JobBlock block) const {
    total.run(
        block, summaries.rows, [&](Index click) { return summaries.data[click].loss; },
        [&](double sum) { loss.data[0] = static_cast<float>(sum / static_cast<double>(summaries.rows)); });
  }
};

struct RowGradients : FusedCatalogueBackward {
  WeightedSums sums;

  Accesses accesses() const { return {{users, targets, summaries, dloss, sums.region()}, {dusers, dtargets}}; }
  Index blocks() const { return blocks_for_cells(users, columns_an_access(users)); }
  DIN_MATH void run(JobBlock block) const {
    block.for_quads(users, columns_an_access(users, targets, dusers, dtargets), [&](Index row, auto at) {
      const Index click = static_cast<unsigned>(row) / static_cast<unsigned>(rows_a_click);
      decltype(at.load(users.data)) duser = 0.0F;
      auto dtarget = duser;
      if (row == click * rows_a_click) {
        const float own = summaries.data[click].own_share;
        duser = mul_add(at.load(targets.row(row)), own, sums.total(click, at)) * factor();
        dtarget = at.load(users.row(row)) * (own * factor());
      }
      put(at, duser, dusers.row(row), dusers.add);
      put(at, dtarget, dtargets.row(row), dtargets.add);
    });
  }
};

struct ItemGradients : FusedCatalogueBackward {
  WeightedSums sums;

  Accesses accesses() const { return {{dloss, sums.region()}, {ditems}}; }
  Index blocks() const { return blocks_for_cells(items, columns_an_access(items)); }
  DIN_MATH void run(JobBlock block) const {
    block.for_quads(items, columns_an_access(ditems),
                    [&](Index row, auto at) { put(at, sums.total(row, at) * factor(), ditems.row(row), ditems.add); });
  }
};

inline void forward(const FusedCatalogueForward& args, const ForwardScratch& scratch, JobQueue& queue) {
  queue.add_launch({{args.users, args.items, args.corrections, args.own_slots, args.past_slots}, {scratch.rivals}},
                   [=](Stream& stream) { sum_rivals(args, scratch, stream); });
  queue.add(SummariseClicks{args, scratch.rivals});
  queue.add(MeanLoss{args.summaries, args.loss, scratch.total});
}

inline void backward(const FusedCatalogueBackward& args, const BackwardScratch& scratch, JobQueue& queue) {
  queue.add_launch({{args.users, args.items, args.corrections, args.own_slots, args.past_slots, args.summaries},
                    {scratch.of_clicks.region(), scratch.of_items.region()}},
                   [=](Stream& stream) { sum_weighted_vectors(args, scratch, stream); });
  queue.add(RowGradients{args, scratch.of_clicks});
  queue.add(ItemGradients{args, scratch.of_items});
}

using Jobs = JobTypes<SummariseClicks, MeanLoss, RowGradients, ItemGradients>;

inline void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::fused_catalogue_loss_kernels
