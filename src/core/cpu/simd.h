// Vector code for the CPU kernels. Highway compiles each kernel file once for every instruction set, and this header
// with it: hence the toggling guard. A kernel file ends with DIN_EXPORT_CPU_KERNELS.
#if defined(DIN_CORE_CPU_SIMD_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_CORE_CPU_SIMD_H
#undef DIN_CORE_CPU_SIMD_H
#else
#define DIN_CORE_CPU_SIMD_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "core/kernel.h"
#include "core/thread_pool.h"

#define DIN_MATH HWY_INLINE
#define DIN_INLINE_LAMBDA __attribute__((always_inline))

/// Defines din::cpu::NAME, which adds the kernels of the best instruction set that this machine has. Only the last pass
/// does.
#undef DIN_EXPORT_CPU_KERNELS
#if HWY_ONCE
#define DIN_EXPORT_CPU_KERNELS(NAME)                                                 \
  namespace din::cpu {                                                               \
  HWY_EXPORT(NAME);                                                                  \
  void NAME(KernelSet<ThreadPool>& kernels) { HWY_DYNAMIC_DISPATCH(NAME)(kernels); } \
  }
#else
#define DIN_EXPORT_CPU_KERNELS(NAME)
#endif

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Kernels = KernelSet<ThreadPool>;
using Tag = hn::ScalableTag<float>;
inline constexpr Index kLanes = HWY_LANES(float);

/// The rows of a batch in one task, wherever rows are cheap.
inline constexpr Index kRowsPerTask = 32;

/// A vector that mixes with floats in arithmetic, so that one formula serves the CPU and CUDA.
/// The build never fuses a product into a sum unasked: a value's bits then do not depend on the loop that made it.
struct Floats {
  hn::Vec<Tag> raw;

  Floats() = default;
  HWY_INLINE Floats(hn::Vec<Tag> vector) : raw(vector) {}         // NOLINT(google-explicit-constructor)
  HWY_INLINE Floats(float value) : raw(hn::Set(Tag(), value)) {}  // NOLINT(google-explicit-constructor)
};

HWY_INLINE Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Floats operator-(Floats a) { return hn::Neg(a.raw); }
HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE Floats square_root(Floats a) { return hn::Sqrt(a.raw); }
HWY_INLINE Floats where_positive(Floats x, Floats yes, Floats no) {
  return hn::IfThenElse(hn::Gt(x.raw, hn::Zero(Tag())), yes.raw, no.raw);
}
HWY_INLINE float sum_of_lanes(Floats a) { return hn::GetLane(hn::SumOfLanes(Tag(), a.raw)); }

/// Keeps NaN, so that a diverged run shows in the loss.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Min(high.raw, hn::Max(low.raw, x.raw));  // x86 returns the second operand if either is NaN
#else
  return hn::IfThenElse(hn::Gt(x.raw, high.raw), high.raw, hn::IfThenElse(hn::Lt(x.raw, low.raw), low.raw, x.raw));
#endif
}

/// exp(-x) + addend, within 3e-7 of its size. exp(-x) is exactly 0 from x = 88 on, and stops growing at x = -88.
HWY_INLINE Floats exp_of_minus(Floats x, Floats addend) {
  // exp(-x) = 2^n * exp(-r), with r = x + n ln 2 within ln 2 / 2 of zero. Adding kRound rounds to a whole number, and
  // leaves n + 127 in the lowest bits, whence a shift makes it the exponent of a float.
  constexpr float kRound = 0x1.8p23F + 127;
  const Floats bounded = clamp(x, -88.0F, 88.0F);
  const Floats rounded = mul_add(bounded, -1.44269504F, kRound);
  const Floats n = rounded - kRound;
  const Floats r = mul_add(n, -2.12194440e-4F, mul_add(n, 0.693359375F, bounded));
  Floats series = mul_add(r, -0.00829031F, 0.0418978F);
  series = mul_add(series, r, -0.166676357F);
  series = mul_add(series, r, 0.499991506F);
  series = mul_add(series, r, -0.999999702F);
  series = mul_add(series, r, 1.0F);
  const Floats power = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded.raw)));
  return mul_add(series, power, addend);
}

HWY_INLINE Floats sigmoid(Floats x) { return Floats(1.0F) / exp_of_minus(x, 1.0F); }

/// log(1 + exp(x)).
HWY_INLINE Floats softplus(Floats x) {
  const Floats size = hn::Abs(x.raw);
  return mul_add(x + size, 0.5F, hn::Log1p(Tag(), exp_of_minus(size, 0.0F).raw));
}

/// A whole vector of columns, in whichever row it is given.
struct Whole {
  Index column;

  HWY_INLINE Floats load(const float* row) const { return hn::LoadU(Tag(), row + column); }
  HWY_INLINE void store(Floats value, float* row) const { hn::StoreU(value.raw, Tag(), row + column); }
  HWY_INLINE Floats keep(Floats value) const { return value; }
};

/// The last columns of a row, fewer than a vector. Loads give zero beyond them, and stores touch nothing there.
/// AVX-512 uses its narrowest register that holds them, since a load waits for a masked store that overlaps it even
/// where the mask is off, and the next row begins there.
struct Tail {
  Index column;
  Index count;

  HWY_INLINE Floats load(const float* row) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const auto mask = hn::FirstN(Tag(), count);
    if (count <= 4) return hn::Vec<Tag>{_mm512_zextps128_ps512(_mm_maskz_loadu_ps(mask.raw, row + column))};
    if (count <= 8) return hn::Vec<Tag>{_mm512_zextps256_ps512(_mm256_maskz_loadu_ps(mask.raw, row + column))};
    return hn::MaskedLoad(mask, Tag(), row + column);
#else
    return load_by_halves(Tag(), row + column);  // in the pieces that store() writes, so that the CPU forwards them
#endif
  }

  HWY_INLINE void store(Floats value, float* row) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const auto mask = hn::FirstN(Tag(), count);
    if (count <= 4) return _mm_mask_storeu_ps(row + column, mask.raw, _mm512_castps512_ps128(value.raw.raw));
    if (count <= 8) return _mm256_mask_storeu_ps(row + column, mask.raw, _mm512_castps512_ps256(value.raw.raw));
    hn::BlendedStore(value.raw, mask, Tag(), row + column);
#else
    store_by_halves(Tag(), value.raw, row + column);  // AVX2's masked store is microcoded on AMD
#endif
  }

  /// Zero beyond the row.
  HWY_INLINE Floats keep(Floats value) const { return hn::IfThenElseZero(hn::FirstN(Tag(), count), value.raw); }

 private:
  template <class D>
  HWY_INLINE hn::Vec<D> load_by_halves(D tag, [[maybe_unused]] const float* source) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (constexpr Index kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
      const hn::Half<D> half;
      if ((count & (2 * kHalf - 1)) == 0) return hn::Zero(tag);
      if ((count & kHalf) == 0) return hn::Combine(tag, hn::Zero(half), load_by_halves(half, source));
      return hn::Combine(tag, load_by_halves(half, source + kHalf), hn::LoadU(half, source));
    }
#endif
    return hn::Zero(tag);
  }

  template <class D>
  HWY_INLINE void store_by_halves([[maybe_unused]] D tag, [[maybe_unused]] hn::Vec<D> value,
                                  [[maybe_unused]] float* target) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (constexpr Index kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
      const hn::Half<D> half;
      if ((count & (2 * kHalf - 1)) == 0) return;
      if ((count & kHalf) != 0) {
        hn::StoreU(hn::LowerHalf(half, value), half, target);
        store_by_halves(half, hn::UpperHalf(half, value), target + kHalf);
      } else {
        store_by_halves(half, hn::LowerHalf(half, value), target);
      }
    }
#endif
  }
};

/// Calls `visit(at)` for each vector of a row, where `at` is a Whole or the Tail.
template <class Visit>
HWY_INLINE void for_columns(Index width, const Visit& visit) {
  Index column = 0;
  for (; column + kLanes <= width; column += kLanes) visit(Whole{column});
  if (column < width) visit(Tail{column, width - column});
}

/// Overwrites or adds, as a Gradient asks.
template <class At>
HWY_INLINE void put(At at, Floats value, float* row, bool add) {
  at.store(add ? at.load(row) + value : value, row);
}

HWY_INLINE void put_row(const float* source, Index width, float* target, bool add = false) {
  for_columns(width, [=](auto at) DIN_INLINE_LAMBDA { put(at, at.load(source), target, add); });
}

/// The sum of `count` rows that lie `stride` apart, first to last.
HWY_INLINE void put_sum_of_rows(const float* first, Index stride, Index count, Index width, float* target, bool add) {
  for_columns(width, [=](auto at) DIN_INLINE_LAMBDA {
    Floats sum = 0.0F;
    for (Index row = 0; row < count; ++row) sum = sum + at.load(first + row * stride);
    put(at, sum, target, add);
  });
}

HWY_INLINE float dot(const float* a, const float* b, Index width) {
  Floats sum = 0.0F;
  for_columns(width, [&](auto at) DIN_INLINE_LAMBDA { sum = mul_add(at.load(a), at.load(b), sum); });
  return sum_of_lanes(sum);
}

HWY_INLINE void prefetch(const float* row, Index width) {
  constexpr Index kFloatsPerLine = 16;
  for (Index column = 0; column < width + kFloatsPerLine - 1; column += kFloatsPerLine) {
    __builtin_prefetch(row + std::min(column, width - 1));
  }
}

/// Calls `visit(row)` for each row below `rows`, on all threads.
template <class Visit>
HWY_INLINE void for_rows(ThreadPool& pool, Index rows, const Visit& visit) {
  pool.run_ranges(rows, kRowsPerTask, [&](Index begin, Index end, int) HWY_FLATTEN {
    const Visit local = visit;  // the compiler keeps a copy in registers, since no store can reach it
    for (Index row = begin; row < end; ++row) local(row);
  });
}

/// Calls `visit(row, at)` for each vector of each row, on all threads.
template <class Visit>
HWY_INLINE void for_cells(ThreadPool& pool, Index rows, Index width, const Visit& visit) {
  for_rows(pool, rows, [=](Index row) { for_columns(width, [&](auto at) { visit(row, at); }); });
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
