// Sums over the rows of a batch. Compiled once for each instruction set, like simd.h.
#if defined(DIN_CORE_CPU_COLUMN_SUMS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_CORE_CPU_COLUMN_SUMS_H
#undef DIN_CORE_CPU_COLUMN_SUMS_H
#else
#define DIN_CORE_CPU_COLUMN_SUMS_H
#endif

#include <array>

#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

/// Scratch for `kTerms` sums down each column of `args.x`. Each tile of rows is summed in float32, and the tiles in
/// float64 and in order, so the threads change no bit.
template <int kTerms>
class ColumnSums {
 public:
  template <class Args>
  ColumnSums(const Args& args, ScratchAllocator& allocator)
      : rows_(args.x.rows),
        width_(args.x.width),
        tiles_(allocator.take<float>(ceil_div(rows_, kRowsPerTask) * kTerms * width_)),
        totals_(allocator.take<double>(kTerms * width_)) {}

  /// `add(row, at, sums)` adds one row's terms to an array of kTerms vectors. Returns [kTerms, W].
  template <class Add>
  const double* run(ThreadPool& pool, const Add& add) const {
    const Index size = kTerms * width_;
    pool.run_ranges(rows_, kRowsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
      float* tile = tiles_ + begin / kRowsPerTask * size;
      const Add local = add;
      for_columns(width_, [&](auto at) {
        Floats sums[kTerms];
        for (Floats& sum : sums) sum = 0.0F;
        for (Index row = begin; row < end; ++row) local(row, at, sums);
        for (int term = 0; term < kTerms; ++term) at.store(sums[term], tile + term * width_);
      });
    });
    std::fill_n(totals_, size, 0.0);
    for (Index tile = 0; tile < ceil_div(rows_, kRowsPerTask); ++tile) {
      for (Index at = 0; at < size; ++at) totals_[at] += tiles_[tile * size + at];
    }
    return totals_;
  }

 private:
  Index rows_;
  Index width_;
  float* tiles_;
  double* totals_;
};

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
