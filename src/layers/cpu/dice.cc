#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/dice.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/column_sums.h"
#include "layers/dice.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/dice_math.h"

void moments(const DiceMoments& args, const ColumnSums<2>& scratch, ThreadPool& pool) {
  const double* shifted =
      scratch.run(pool, [=](Index row, auto at, Floats* sums) { add_shifted_moments(args, row, at, sums); });
  for (Index column = 0; column < args.x.width; ++column) {
    store_moments(args, column, shifted[column], shifted[args.x.width + column]);
  }
}

void forward(const DiceForward& args, ThreadPool& pool) {
  for (Index column = 0; column < args.x.width; ++column) dice_statistics(args, column);
  for_cells(pool, args.x.rows, args.x.width, [=](Index row, auto at) { dice_forward(args, row, at); });
}

void gradient_sums(const DiceSums& args, const ColumnSums<3>& scratch, ThreadPool& pool) {
  const double* totals =
      scratch.run(pool, [=](Index row, auto at, Floats* sums) { add_dice_sums(args, row, at, sums); });
  std::copy_n(totals, 3 * args.x.width, args.sums);
}

struct BackwardScratch {
  float* shares;  // [2, W]

  BackwardScratch(const DiceBackward& args, ScratchAllocator& allocator)
      : shares(allocator.take<float>(2 * args.x.width)) {}
};

void backward(const DiceBackward& args, const BackwardScratch& scratch, ThreadPool& pool) {
  const Index width = args.x.width;
  float* shares = scratch.shares;
  for (Index at = 0; at < 2 * width; ++at) shares[at] = static_cast<float>(args.sums[at] * args.share);
  for (Index column = 0; column < width; ++column) {
    args.dalpha.put(column, static_cast<float>(args.sums[2 * width + column]));
  }
  for_cells(pool, args.x.rows, width,
            [=](Index row, auto at) { dice_backward(args, row, at, at.load(shares), at.load(shares + width)); });
}

}  // namespace

void add_dice_kernels(Kernels& kernels) {
  kernels.add(moments);
  kernels.add(forward);
  kernels.add(gradient_sums);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_dice_kernels)
