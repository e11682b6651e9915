// Weight gradients that many threads add to. Compiled once for each instruction set, like simd.h.
#if defined(DIN_CORE_CPU_SLICES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_CORE_CPU_SLICES_H
#undef DIN_CORE_CPU_SLICES_H
#else
#define DIN_CORE_CPU_SLICES_H
#endif

#include <bit>

#include "core/cpu/gemm.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

/// Cuts positions into slices, each with a partial gradient of its own. The cut depends on the data alone. A power of
/// two of equal slices loads the usual thread counts evenly. Each partial must be written and read again, so their
/// number grows only with the square root of the positions.
struct Slices {
  static constexpr Index kMost = 64;

  Index size;
  Index count;

  static Index most(Index positions, Index gradient_size) {
    constexpr Index kLeastPositions = 96;
    constexpr Index kMostFloats = Index{1} << 24;
    const Index limit = std::clamp<Index>(kMostFloats / gradient_size, 2, kMost);
    const Index wanted = std::min(positions / kLeastPositions, static_cast<Index>(std::sqrt(positions)) / 4);
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(wanted, 1, limit)));
  }

  Slices(Index positions, Index gradient_size)
      : size(round_up(std::max<Index>(1, ceil_div(positions, most(positions, gradient_size))), 4)),
        count(ceil_div(positions, size)) {}
};

/// Scratch for the slices' partial gradients.
class Partials {
 public:
  Partials(Index slices, Index gradient_size, ScratchAllocator& allocator)
      : stride_(round_up(gradient_size, 16)),
        data_(allocator.take<float>(slices * stride_)),
        sums_(allocator.take<float>(stride_)) {}

  float* of(Index slice) const { return data_ + slice * stride_; }

  /// Sums the partials from `offset` on into `target`, in order of their slices. Returns the offset after them.
  Index merge(Index slices, Index offset, const Gradient& target, ThreadPool& pool) const {
    pool.run_ranges(target.size(), 768, [&](Index begin, Index end, int) {
      put_column_sums({data_ + offset + begin, stride_}, slices, end - begin, target.data + begin, target.add);
    });
    return offset + target.size();
  }

  /// Does the same for a weight [out, in] whose partials lie as [in, out]. A layer with fewer inputs than outputs fills
  /// its vectors better that way.
  Index merge_transposed(Index slices, Index offset, const Gradient& target, ThreadPool& pool) const {
    merge(slices, offset, {{sums_, target.rows, target.width}, false}, pool);
    for_rows(pool, target.rows, [&](Index output) {
      for (Index input = 0; input < target.width; ++input)
        target.put(output * target.width + input, sums_[input * target.rows + output]);
    });
    return offset + target.size();
  }

 private:
  Index stride_;
  float* data_;
  float* sums_;
};

/// target += delta^T * x, for a block of a weight's gradient. With `add` false it overwrites.
HWY_INLINE void put_weight_gradient(Strided<const float> delta, Index outputs, Strided<const float> x, Index inputs,
                                    Index rows, Strided<float> target, bool add) {
  gemm({outputs, inputs, rows, transposed(delta.data, delta.stride), x, target,
        start_from(target.data, target.stride, add)});
}

/// Does the same for a gradient that lies as [in, out].
HWY_INLINE void put_transposed_weight_gradient(Strided<const float> delta, Index outputs, Strided<const float> x,
                                               Index inputs, Index rows, Strided<float> target, bool add) {
  gemm({inputs, outputs, rows, transposed(x.data, x.stride), delta, target,
        start_from(target.data, target.stride, add)});
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
