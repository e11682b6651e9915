#include "data/rows/order.h"

#include <algorithm>

namespace din {

std::vector<std::uint32_t> shuffled_rows(Index rows, Random random) {
  constexpr Index kBlock = 4096;
  constexpr Index kWindow = Index{1} << 20;
  if (rows <= 2 * kWindow) return permutation(rows, random);
  std::vector<std::uint32_t> order;
  order.reserve(rows);
  for (const Index block : permutation(ceil_div(rows, kBlock), random)) {
    for (Index row = block * kBlock; row < std::min(rows, (block + 1) * kBlock); ++row) order.push_back(row);
  }
  for (Index end = rows; end > 0;) {
    const Index first =
        std::max<Index>(end / kWindow - (end % kWindow < kWindow / 2 ? 1 : 0), 0) * kWindow;  // no short last window
    for (; --end > first;)
      std::swap(order[end], order[first + (std::uint64_t{random.bits()} * (end - first + 1) >> 32)]);
  }
  return order;
}

std::vector<std::uint32_t> shuffled_groups(const std::vector<std::uint32_t>& starts, Random random) {
  std::vector<std::uint32_t> order;
  order.reserve(starts.back());
  for (const Index group : shuffled_rows(std::ssize(starts) - 1, random)) {
    for (std::uint32_t row = starts[group]; row < starts[group + 1]; ++row) order.push_back(row);
  }
  return order;
}

std::vector<std::uint32_t> sample_rows(Index rows, Index most) {
  constexpr Index kRun = 256;
  std::vector<std::uint32_t> sample;
  for (Index first = 0; first < rows; first += kRun * ceil_div(rows, most)) {
    for (Index row = first; row < std::min(rows, first + kRun); ++row) sample.push_back(row);
  }
  return sample;
}

}  // namespace din
