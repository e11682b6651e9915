// Runs a kernel's threads on the host, one fiber each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace din::emulator {

struct Coordinate {
  unsigned x = 0;
};

/// What threadIdx, blockIdx and gridDim read.
struct Position {
  Coordinate thread;
  Coordinate block;
  Coordinate grid;
  void* shared = nullptr;
};
extern Position position;

/// A warp runs as far as it can before the next one starts, and so does a lane within it. So a thread that reads
/// without a barrier finds its neighbour's value either not yet written or already overwritten.
/// Shared memory starts as NaN.
void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes, const std::function<void()>& kernel);

/// Faults if some of the block's threads have returned.
void block_barrier();
/// Gives `bits`, and returns those of lane `source`. Faults unless all 32 lanes take part.
std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned source);

}  // namespace din::emulator
