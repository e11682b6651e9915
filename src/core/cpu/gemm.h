// Small matrix products on one thread. Compiled once for each instruction set, like simd.h.
#if defined(DIN_CORE_CPU_GEMM_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_CORE_CPU_GEMM_H
#undef DIN_CORE_CPU_GEMM_H
#else
#define DIN_CORE_CPU_GEMM_H
#endif

#include "core/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

/// Rows of a product are best taken in multiples of this.
inline constexpr Index kGemmRows = 12;

template <class T>
struct Strided {
  T* data = nullptr;
  Index stride = 0;  // between rows
};

/// The left factor is read one number at a time, so it may lie either way.
struct LeftFactor {
  const float* data;
  Index row_stride;
  Index depth_stride;
};

HWY_INLINE LeftFactor as_is(const float* data, Index stride) { return {data, stride, 1}; }
HWY_INLINE LeftFactor transposed(const float* data, Index stride) { return {data, 1, stride}; }

/// result = start + left * right.
struct Product {
  Index rows;
  Index columns;
  Index depth;
  LeftFactor left;               // [rows, depth]
  Strided<const float> right;    // [depth, columns], read up to a vector past its end
  Strided<float> result;         // [rows, columns]
  Strided<const float> start{};  // absent, a bias (stride 0), or the result itself
};

/// `start` for a product that overwrites its result or adds to it.
HWY_INLINE Strided<const float> start_from(const float* result, Index stride, bool add) {
  return {add ? result : nullptr, stride};
}

/// Each element adds its products in order of depth, so its bits depend neither on the other rows nor on the tiling.
void gemm(const Product& product);

/// The sum of the rows of `source`: a product with a row of ones, which keeps several vectors in flight.
HWY_INLINE void put_column_sums(Strided<const float> source, Index rows, Index columns, float* target, bool add) {
  const float one = 1;
  gemm({1, columns, rows, {&one, 0, 0}, source, {target, 0}, start_from(target, 0, add)});
}

/// target [columns, rows] = source [rows, columns].
void transpose(Strided<const float> source, Index rows, Index columns, Strided<float> target);

/// Scratch for a weight [out, in] as a right factor [in, out]. Each row starts on a whole vector, since a load that
/// spans two cache lines counts twice.
class TransposedWeight {
 public:
  TransposedWeight() = default;
  /// With a `prepared` copy, as TransposeWeight leaves it, it needs neither memory nor filling.
  TransposedWeight(Input weight, const float* prepared, ScratchAllocator& allocator)
      : stride_(round_up(weight.rows, prepared != nullptr ? 16 : kLanes)),
        own_(prepared != nullptr ? nullptr : allocator.take<float>(weight.width * stride_)),
        data_(prepared != nullptr ? prepared : own_) {}

  bool needs_filling() const { return own_ != nullptr; }
  /// Transposes the inputs from `begin` up to `end`.
  void fill(Input weight, Index begin, Index end) const {
    transpose({weight.data + begin, weight.width}, weight.rows, end - begin, {own_ + begin * stride_, stride_});
  }
  void fill(Input weight) const { fill(weight, 0, weight.width); }

  Strided<const float> from(Index input, Index output = 0) const { return {data_ + input * stride_ + output, stride_}; }

 private:
  Index stride_ = 0;
  float* own_ = nullptr;
  const float* data_ = nullptr;
};

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
