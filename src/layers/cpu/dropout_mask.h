// Compiled once for each instruction set, like simd.h.
#if defined(DIN_LAYERS_CPU_DROPOUT_MASK_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_LAYERS_CPU_DROPOUT_MASK_H
#undef DIN_LAYERS_CPU_DROPOUT_MASK_H
#else
#define DIN_LAYERS_CPU_DROPOUT_MASK_H
#endif

#include "core/cpu/simd.h"
#include "layers/dropout.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

/// Passes `source` through the mask of that row. The target may be the source.
HWY_INLINE void put_masked_row(const DropoutMask mask, Index row, const float* source, Index width, float* target,
                               bool add) {
  // This is draw_bits() for a vector of columns, which the compiler would compute one by one.
  const hn::RebindToUnsigned<Tag> words;
  const auto mixed = [&](auto bits, auto shifted, std::uint32_t factor)
                         DIN_INLINE_LAMBDA { return hn::Mul(hn::Xor(bits, shifted), hn::Set(words, factor)); };
  const auto first = hn::Add(hn::Set(words, mask.seed_of(row)), hn::Mul(hn::Iota(words, 0), hn::Set(words, kWeylStep)));
  for_columns(width, [&](auto at) DIN_INLINE_LAMBDA {
    auto bits = hn::Add(first, hn::Set(words, static_cast<std::uint32_t>(at.column) * kWeylStep));
    bits = mixed(bits, hn::ShiftRight<16>(bits), kFirstMixer);
    bits = mixed(bits, hn::ShiftRight<13>(bits), kSecondMixer);
    const auto is_dropped = hn::Lt(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(words, mask.threshold));
    put(at, at.load(source) * hn::IfThenZeroElse(hn::RebindMask(Tag(), is_dropped), hn::Set(Tag(), mask.scale)), target,
        add);
  });
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
