// Takes the place of src/core/cuda/launch.h, so that g++ can compile the .cu files for the emulator.
#pragma once

#include <bit>
#include <cstring>
#include <utility>

#include "core/cuda/stream.h"
#include "core/tensor.h"
#include "emulator/runtime.h"
#include "emulator/simt.h"

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define threadIdx (din::emulator::position.thread)
#define blockIdx (din::emulator::position.block)
#define gridDim (din::emulator::position.grid)

#define DIN_UNROLL_BY(rounds)

namespace din::cuda {

template <class T>
using LargeParameter = const T&;

inline void __syncthreads() { emulator::block_barrier(false); }
inline int __syncthreads_or(bool vote) { return emulator::block_barrier(vote) ? 1 : 0; }
inline void __threadfence() { emulator::note_fence(); }

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  emulator::require_fences();
  return std::exchange(*counter, *counter >= last ? 0 : *counter + 1);
}

inline unsigned __match_any_sync(unsigned mask, unsigned value) {
  if (mask != ~0U) emulator::fault("only matches of a whole warp are emulated");
  return emulator::match_in_warp(value);
}

inline void __syncwarp() { emulator::exchange_in_warp(0, threadIdx.x); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  if (mask != ~0U) emulator::fault("only shuffles of a whole warp are emulated");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange_in_warp(bits, threadIdx.x ^ distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  unsigned votes = (vote ? 1U : 0U) << threadIdx.x % 32;
  for (int distance = 16; distance > 0; distance /= 2) votes |= __shfl_xor_sync(mask, votes, distance);
  return votes;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline std::uint32_t __float_as_uint(float value) { return std::bit_cast<std::uint32_t>(value); }
inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::position.shared);
}

/// Holds a launch to the limits of sm_86, the tightest GPU that din supports.
template <class... Params, class... Args>
void launch(void (*kernel)(Params...), const Stream& stream, Grid grid, std::size_t shared_bytes, const Args&... args) {
  static_assert((sizeof(Params) + ...) <= 4096, "a kernel's parameters may take 4 KiB");
  const bool allowed = grid.blocks >= 1 && grid.blocks < Index{1} << 31 && shared_bytes <= 99 << 10;
  const auto run = [=] {
    emulator::run_grid(static_cast<unsigned>(grid.blocks), grid.threads, shared_bytes, [&] { kernel(args...); });
  };
  check(allowed ? emulator::enqueue_kernel(stream.handle, run) : cudaErrorInvalidConfiguration, "launching a kernel");
}

}  // namespace din::cuda
