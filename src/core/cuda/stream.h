#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/errors.h"
#include "core/precision.h"
#include "core/tensor.h"

namespace din::cuda {

/// Kernels run in blocks of this many threads, in one dimension, unless they say otherwise.
inline constexpr int kBlockThreads = 256;

struct Grid {
  Index blocks;
  int threads;

  Grid(Index block_count, int block_threads = kBlockThreads)  // NOLINT(google-explicit-constructor)
      : blocks(block_count), threads(block_threads) {}
};

/// What kernels are queued on.
struct Stream {
  cudaStream_t handle = nullptr;
  cublasHandle_t blas = nullptr;  // bound to `handle`, with a workspace of its own

  /// While a step is recorded: ends the current graph, and has the host run some work there each time.
  std::function<void(std::function<void()>)> between_graphs;
  /// What a vendor's library needs kept from one call to the next.
  std::map<const void*, std::shared_ptr<void>> vendor_state;
  Precision precision = Precision::kFp32;
};

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess)
    throw RunError(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw RunError(std::string("cuBLAS failed while ") + doing + ": " + cublasGetStatusString(status));
}

inline void copy_and_wait(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                          cudaStream_t stream) {
  check(cudaMemcpyAsync(target, source, bytes, kind, stream), "copying");
  check(cudaStreamSynchronize(stream), "running queued work");
}

}  // namespace din::cuda
