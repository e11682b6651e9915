// CUB's device-wide calls, as far as the back end makes them, by their documented contracts.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "emulator/memory.h"
#include "emulator/runtime.h"

namespace din::emulator {

/// With null memory it only reports a size. Otherwise the work runs after that much memory has been spoiled.
inline cudaError_t with_temporary(void* memory, std::size_t& bytes, int items, cudaStream_t stream, const Work& work) {
  const std::size_t needed = 1024 + 8 * static_cast<std::size_t>(items);
  if (memory == nullptr) {
    bytes = needed;
    return cudaSuccess;
  }
  if (bytes < needed || !on_device(memory, needed)) return cudaErrorInvalidValue;
  return enqueue_kernel(stream, [=] {
    std::memset(memory, 0xFF, needed);
    work();
  });
}

}  // namespace din::emulator

namespace cub {

struct DeviceRadixSort {
  /// Stable, and blind to the bits outside the range.
  template <class Key, class Value>
  static cudaError_t SortPairs(void* memory, std::size_t& bytes, const Key* keys_in, Key* keys_out,
                               const Value* values_in, Value* values_out, int items, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    return din::emulator::with_temporary(memory, bytes, items, stream, [=] {
      const auto digits = [&](int at) { return (keys_in[at] & ((1ULL << end_bit) - 1)) >> begin_bit; };
      std::vector<int> order(items);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return digits(a) < digits(b); });
      for (int at = 0; at < items; ++at) {
        keys_out[at] = keys_in[order[at]];
        values_out[at] = values_in[order[at]];
      }
    });
  }
};

struct DeviceScan {
  template <class In, class Value>
  static cudaError_t InclusiveSum(void* memory, std::size_t& bytes, In in, Value* out, int items, cudaStream_t stream) {
    return din::emulator::with_temporary(memory, bytes, items, stream, [=] {
      for (int at = 0; at < items; ++at) out[at] = (at > 0 ? out[at - 1] : 0) + in[at];
    });
  }
};

}  // namespace cub
