#include "core/random.h"

#include <Random123/philox.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace din {
namespace {

std::uint32_t low(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
std::uint32_t high(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); }

}  // namespace

std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Random Random::stream(Index index) const {
  Random result = *this;
  result.stream_ = static_cast<std::uint64_t>(index);
  result.drawn_ = 0;
  return result;
}

std::uint32_t Random::bits() {
  if (drawn_ % 4 == 0) {
    const std::uint64_t block = drawn_ / 4;
    const auto words = r123::Philox4x32()({{low(block), high(block), low(stream_), high(stream_)}},  //
                                          {{low(key_), high(key_)}});
    std::copy(words.begin(), words.end(), block_.begin());
  }
  return block_[drawn_++ % 4];
}

Index Random::below(Index limit) {
  const std::uint64_t upper = bits();
  return static_cast<Index>((upper << 32 | bits()) % static_cast<std::uint64_t>(limit));
}

double Random::uniform() { return (bits() + 0.5) * 0x1p-32; }

std::array<float, 2> Random::normal_pair() {
  const float radius = std::sqrt(-2 * std::log(static_cast<float>(uniform())));
  const auto angle = static_cast<float>(2 * std::numbers::pi * uniform());
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

std::vector<std::uint32_t> permutation(Index count, Random random) {
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0U);
  // Not std::shuffle, whose result differs between standard libraries.
  for (Index last = count - 1; last > 0; --last) std::swap(order[last], order[random.below(last + 1)]);
  return order;
}

}  // namespace din
