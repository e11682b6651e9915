#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/catalogue_loss.cc"
#include <hwy/foreach_target.h>

#include <bit>

#include "core/cpu/gemm.h"
#include "core/cpu/simd.h"
#include "layers/catalogue_loss.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTileRows = 4 * kGemmRows;

/// The sample is multiplied in panels of so many items, each of which is transposed by itself.
constexpr Index kPanelItems = 64;

/// The clicks that have a weight, side by side. In a log of impressions they are a small share of the rows.
struct WeightedClicks {
  Index* clicks;
  Output users;

  WeightedClicks(const CatalogueSoftmax& args, ScratchAllocator& allocator)
      : clicks(allocator.take<Index>(args.shares.rows)),
        users{allocator.take<float>(args.shares.rows * args.users.width), args.shares.rows, args.users.width} {}

  /// Returns how many there are. The first click is always among them, so that no product is empty.
  Index gather(const CatalogueSoftmax& args) const {
    Index count = 0;
    for (Index click = 0; click < args.shares.rows; ++click) {
      if (click > 0 && args.weight_of(click) == 0) continue;
      std::copy_n(args.user_of(click), users.width, users.row(count));
      clicks[count++] = click;
    }
    return count;
  }
};

struct ForwardScratch {
  WeightedClicks weighted;
  float* panels;  // [panels, E, kPanelItems]

  ForwardScratch(const CatalogueLossForward& args, ScratchAllocator& allocator)
      : weighted(args, allocator),
        panels(allocator.take<float>(round_up(args.items.rows, kPanelItems) * args.items.width)) {}
};

/// Turns one click's cosines, in that row of the shares, into shares.
void take_softmax(const CatalogueLossForward& args, Index click, Index row) {
  const Index count = args.items.rows;
  float* shares = args.shares.row(row);
  args.strike_out(click, shares);
  for (Index word = 0; word < args.past_slots.width; ++word) {
    for (std::uint32_t bits = args.past_slots.row(click * args.rows_a_click)[word]; bits != 0; bits &= bits - 1) {
      if (const Index slot = 32 * word + std::countr_zero(bits); slot < count)
        shares[slot] = CatalogueLossForward::kStruckOut;
    }
  }
  const float own = dot(args.user_of(click), args.target_of(click), args.users.width) * args.scale;
  Floats largest = own;
  for_columns(count, [&](auto at) DIN_INLINE_LAMBDA {
    const Floats logits = mul_add(at.load(shares), args.scale, at.load(args.corrections.data));
    at.store(logits, shares);
    largest = hn::Max(largest.raw, (at.keep(logits - own) + own).raw);
  });
  const float top = hn::GetLane(hn::MaxOfLanes(Tag(), largest.raw));
  Floats sums = 0.0F;
  for_columns(count, [&](auto at) DIN_INLINE_LAMBDA {
    const Floats weights = at.keep(exp_of_minus(top - at.load(shares), 0.0F));
    at.store(weights, shares);
    sums = sums + weights;
  });
  const float rivals = sum_of_lanes(sums);
  const float weight = args.weight_of(click);
  const float total = rivals + expf(own - top);
  for_columns(count, [&](auto at) DIN_INLINE_LAMBDA { at.store(at.load(shares) * (weight / total), shares); });
  args.own_share(row) = -rivals / total * weight;
  args.loss_of(row) = (logf(total) + top - own) * weight;
}

void forward(const CatalogueLossForward& args, const ForwardScratch& scratch, ThreadPool& pool) {
  const Index width = args.items.width;
  pool.run_ranges(args.items.rows, kPanelItems, [&](Index begin, Index end, int) {
    transpose({args.items.row(begin), width}, end - begin, width, {scratch.panels + begin * width, kPanelItems});
  });
  const Index count = scratch.weighted.gather(args);
  pool.run_ranges(count, kTileRows, [&](Index begin, Index end, int) {
    for (Index item = 0; item < args.items.rows; item += kPanelItems) {
      gemm({end - begin,
            std::min(kPanelItems, args.items.rows - item),
            width,
            as_is(scratch.weighted.users.row(begin), width),
            {scratch.panels + item * width, kPanelItems},
            {args.shares.row(begin) + item, args.shares.width}});
    }
    for (Index row = begin; row < end; ++row) take_softmax(args, scratch.weighted.clicks[row], row);
  });
  double sum = 0;
  for (Index row = 0; row < count; ++row) sum += args.loss_of(row);
  args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.shares.rows));
}

struct BackwardScratch {
  WeightedClicks weighted;
  Output tiles;  // [workers, kTileRows * E]

  BackwardScratch(const CatalogueLossBackward& args, ScratchAllocator& allocator)
      : weighted(args, allocator), tiles(allocator.take_per_worker(kTileRows * args.items.width)) {}
};

/// The other rows before `end_click` get a gradient of 0.
void put_click_gradients(const CatalogueLossBackward& args, Index click, Index end_click, float own,
                         const float* of_rivals) {
  const Index row = click * args.rows_a_click;
  const float factor = args.factor();
  for_columns(args.users.width, [&](auto at) {
    put(at, mul_add(at.load(args.target_of(click)), own, at.load(of_rivals)) * factor, args.dusers.row(row),
        args.dusers.add);
    put(at, at.load(args.user_of(click)) * (own * factor), args.dtargets.row(row), args.dtargets.add);
  });
  for (const Gradient& gradient : {args.dusers, args.dtargets}) {
    if (!gradient.add) std::fill(gradient.row(row + 1), gradient.row(end_click * args.rows_a_click), 0.0F);
  }
}

void backward(const CatalogueLossBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  const Index width = args.items.width;
  const Output& shares = args.shares;
  const Index count = scratch.weighted.gather(args);
  const Index* clicks = scratch.weighted.clicks;
  pool.run_ranges(count, kTileRows, [&](Index begin, Index end, int worker) {
    float* tile = scratch.tiles.row(worker);
    gemm({end - begin,
          width,
          args.items.rows,
          as_is(shares.row(begin), shares.width),
          {args.items.data, width},
          {tile, width}});
    for (Index row = begin; row < end; ++row)
      put_click_gradients(args, clicks[row], row + 1 < count ? clicks[row + 1] : shares.rows, args.own_share(row),
                          tile + (row - begin) * width);
  });
  pool.run_ranges(args.items.rows, kTileRows, [&](Index begin, Index end, int worker) {
    float* tile = scratch.tiles.row(worker);
    gemm({end - begin,
          width,
          count,
          transposed(shares.data + begin, shares.width),
          {scratch.weighted.users.data, width},
          {tile, width}});
    const float factor = args.factor();
    for_columns((end - begin) * width,
                [&](auto at) { put(at, at.load(tile) * factor, args.ditems.row(begin), args.ditems.add); });
  });
}

}  // namespace

void add_catalogue_loss_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_catalogue_loss_kernels)
