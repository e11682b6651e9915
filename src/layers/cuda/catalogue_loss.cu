#include "core/cuda/gemm.h"
#include "core/cuda/kernels.h"
#include "layers/catalogue_loss.h"

namespace din::cuda::catalogue_loss_kernels {
namespace {

Window users_of_clicks(const CatalogueSoftmax& args) {
  Window users = Window(args.users).rows(0, args.shares.rows);
  users.stride *= args.rows_a_click;
  return users;
}

Window rivals_of(const CatalogueSoftmax& args) { return Window(args.shares).columns(0, args.items.rows); }

void forward(const CatalogueLossForward& args, Stream& stream) {
  gemm(stream, users_of_clicks(args), Window(args.items).transposed(), rivals_of(args), false);
  for_items_by_warps(stream, args.shares.rows, [=] __device__(Index click, int lane) {
    const Index count = args.items.rows;
    float* shares = args.shares.row(click);
    // A lane reads only the cells that it has written itself, so there is no barrier.
    if (lane == static_cast<Index>(args.own_slots.data[click * args.rows_a_click]) % kWarp)
      args.strike_out(click, shares);
    const float own = warp_dot(args.user_of(click), args.target_of(click), args.users.width, lane) * args.scale;
    float top = own;
    for (Index slot = lane; slot < count; slot += kWarp) {
      if (args.past_slots.has(click * args.rows_a_click, slot)) shares[slot] = CatalogueLossForward::kStruckOut;
      top = fmaxf(top, shares[slot] = mul_add(shares[slot], args.scale, args.corrections.data[slot]));
    }
    top = warp_max(top);
    float rivals = 0;
    for (Index slot = lane; slot < count; slot += kWarp) rivals += shares[slot] = expf(shares[slot] - top);
    rivals = warp_sum(rivals);
    const float weight = args.weight_of(click);
    const float total = rivals + expf(own - top);
    for (Index slot = lane; slot < count; slot += kWarp) shares[slot] = shares[slot] / total * weight;
    if (lane != 0) return;
    args.own_share(click) = -rivals / total * weight;
    args.loss_of(click) = (logf(total) + top - own) * weight;
  });
  sum_by_blocks(
      stream, args.shares.rows, 1, [=] __device__(Index click) { return args.loss_of(click); },
      [=] __device__(Index, double sum) {
        args.loss.data[0] = static_cast<float>(sum / static_cast<double>(args.shares.rows));
      });
}

/// The two products, before the factor that only the device knows.
struct Products {
  Output of_clicks;
  Output of_items;

  Products(const CatalogueLossBackward& args, ScratchAllocator& allocator)
      : of_clicks{allocator.take<float>(args.shares.rows * args.items.width), args.shares.rows, args.items.width},
        of_items{allocator.take<float>(args.items.size()), args.items.rows, args.items.width} {}
};

void backward(const CatalogueLossBackward& args, const Products& products, Stream& stream) {
  gemm(stream, rivals_of(args), args.items, products.of_clicks, false);
  gemm(stream, rivals_of(args).transposed(), users_of_clicks(args), products.of_items, false);
  for_cells(stream, args.users, [=] __device__(Index row, Column at) {
    const Index click = row / args.rows_a_click;
    const float factor = row % args.rows_a_click == 0 ? args.factor() : 0;
    const float own = args.own_share(click);
    put(at, mul_add(at.load(args.target_of(click)), own, at.load(products.of_clicks.row(click))) * factor,
        args.dusers.row(row), args.dusers.add);
    put(at, at.load(args.user_of(click)) * (own * factor), args.dtargets.row(row), args.dtargets.add);
  });
  for_cells(stream, args.items, [=] __device__(Index row, Column at) {
    put(at, at.load(products.of_items.row(row)) * args.factor(), args.ditems.row(row), args.ditems.add);
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::catalogue_loss_kernels
