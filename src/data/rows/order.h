#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"

namespace din {

/// The rows' numbers, shuffled. Up to 2^21 rows, any order may come out. More are shuffled in blocks, so that a pass
/// reads a cache in runs and needs little of it at a time: first the blocks of 4,096 rows, and then the rows within
/// each window of 2^20. The order depends on nothing but the arguments.
std::vector<std::uint32_t> shuffled_rows(Index rows, Random random);

/// The same for runs of rows, which stay together. `starts` ends with the number of rows.
std::vector<std::uint32_t> shuffled_groups(const std::vector<std::uint32_t>& starts, Random random);

/// All rows, or about `most` of them, in runs that are spread evenly.
std::vector<std::uint32_t> sample_rows(Index rows, Index most);

}  // namespace din
