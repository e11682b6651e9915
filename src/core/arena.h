#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace din {

/// A piece of the arena, in use from its first stage to its last, both included.
struct Block {
  std::size_t bytes = 0;
  int first_stage = std::numeric_limits<int>::max();
  int last_stage = -1;
  std::size_t offset = 0;
};

/// Sets each block's offset, so that blocks share bytes only if they are never in use together.
/// Returns the size of the arena. Allocates none of it.
std::size_t plan_arena(std::vector<Block>& blocks);

}  // namespace din
