#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <string>

#include "core/errors.h"

namespace din::cuda {

/// Every kernel runs in blocks of this many threads, in one dimension.
inline constexpr int kBlockThreads = 256;

/// What kernels are queued on.
struct Stream {
  cudaStream_t handle = nullptr;
  cublasHandle_t blas = nullptr;  // bound to `handle`, with a workspace of its own
};

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess)
    throw RunError(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw RunError(std::string("cuBLAS failed while ") + doing + ": " + cublasGetStatusString(status));
}

}  // namespace din::cuda
