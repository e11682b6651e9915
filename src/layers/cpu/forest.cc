#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/forest.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/forest.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

#include "layers/forest_math.h"

constexpr Index kBlockRows = 64;  // that pass a tree while it is in cache
constexpr Index kAbreast = 16;    // rows that step together, so that their loads overlap and no branch is guessed

struct WalkScratch {
  Output slots;  // for each thread, doubles [kBlockRows / kAbreast, slots, kAbreast]

  WalkScratch(const WalkForest& args, ScratchAllocator& allocator)
      : slots(allocator.take_per_worker(2 * kBlockRows * args.slot_count)) {}
};

template <bool kHasSets>
HWY_INLINE std::array<std::int32_t, kAbreast> descend(const WalkForest& args, const ForestTree& tree,
                                                      const double* slots) {
  std::array<std::int32_t, kAbreast> at{};
  at.fill(tree.root);
  for (std::int32_t level = 0, moved = 1; level < tree.depth && moved != 0; ++level) {
    moved = 0;
#pragma GCC unroll 16
    for (Index row = 0; row < kAbreast; ++row) {
      const ForestNode& node = args.nodes[at[row]];
      const std::int32_t next = kHasSets ? node.next(slots[node.slot_number() * kAbreast + row], args.sets)
                                         : node.left + (slots[node.slot * kAbreast + row] > node.threshold ? 1 : 0);
      moved |= next ^ at[row];
      at[row] = next;
    }
  }
  return at;
}

void walk(const WalkForest& given, const WalkScratch& scratch, ThreadPool& pool) {
  pool.run_ranges(given.x.rows, kBlockRows, [&](Index begin, Index end, int worker) HWY_FLATTEN {
    const WalkForest args = given;
    auto* slots = reinterpret_cast<double*>(scratch.slots.row(worker));
    const Index rows = end - begin;
    for (Index row = 0; row < round_up(rows, kAbreast); ++row) {
      const double* numbers = args.numbers_of(std::min(begin + row, end - 1));
      for (Index slot = 0; slot < args.slot_count; ++slot)
        slots[(row / kAbreast * args.slot_count + slot) * kAbreast + row % kAbreast] = args.slots[slot].read(numbers);
    }
    std::array<double, kBlockRows> sums{};
    for (Index number = 0; number < args.tree_count; ++number) {
      const ForestTree tree = args.trees[number];
      for (Index first = 0; first < rows; first += kAbreast) {
        const double* own = slots + first * args.slot_count;
        const std::array at = tree.has_sets ? descend<true>(args, tree, own) : descend<false>(args, tree, own);
        for (Index row = 0; row < kAbreast; ++row) sums[first + row] += args.leaves[at[row]].value;
        for (Index row = 0; args.reached != nullptr && row < std::min(kAbreast, rows - first); ++row)
          args.reached[(begin + first + row) * args.tree_count + number] = args.leaves[at[row]].number;
      }
    }
    for (Index row = 0; args.margins != nullptr && row < rows; ++row)
      args.margins[begin + row] = static_cast<float>(args.base + sums[row]);
  });
}

void forward(const PoolLeavesForward& args, ThreadPool& pool) {
  for_cells(pool, args.y.rows, args.y.width, [=](Index row, auto at) { pool_leaves(args, row, at); });
}

void backward(const PoolLeavesBackward& args, ThreadPool& pool) {
  for_cells(pool, args.reached.width, args.dy.width, [=](Index tree, auto at) { spread_to_leaves(args, tree, at); });
}

}  // namespace

void add_forest_kernels(Kernels& kernels) {
  kernels.add(walk);
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_forest_kernels)
