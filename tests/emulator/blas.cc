// cuBLAS, as far as the back end calls it, by its documented contract.
#include <cublas_v2.h>

#include <algorithm>

#include <vector>

#include "emulator/memory.h"
#include "emulator/rounding.h"
#include "emulator/runtime.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

/// Column-major, and `rows` by `columns` after its operation.
struct Operand {
  const float* data;
  long rows;
  long columns;
  long leading;
  bool transposed;

  float at(long row, long column) const { return data[transposed ? column + row * leading : row + column * leading]; }

  bool valid() const {
    const long stored_rows = transposed ? columns : rows;
    const long stored_columns = transposed ? rows : columns;
    if (rows < 0 || columns < 0 || leading < std::max(1L, stored_rows)) return false;
    return rows * columns == 0 ||
           din::emulator::on_device(data, ((stored_columns - 1) * leading + stored_rows) * sizeof(float));
  }
};

}  // namespace

const char* cublasGetStatusString(cublasStatus_t) { return "CUBLAS_STATUS_INVALID_VALUE"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, false};  // it resets the workspace
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->has_workspace = reinterpret_cast<size_t>(workspace) % 256 == 0 && din::emulator::on_device(workspace, bytes);
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void* alpha, const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C, cudaDataType Ctype, int ldc,
                            cublasComputeType_t computeType, cublasGemmAlgo_t) {
  if (Atype != CUDA_R_32F || Btype != CUDA_R_32F || Ctype != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (computeType != CUBLAS_COMPUTE_32F && computeType != CUBLAS_COMPUTE_32F_FAST_TF32)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto* a = static_cast<const float*>(A);
  const auto* b = static_cast<const float*>(B);
  auto* c = static_cast<float*>(C);
  const auto rounded = [computeType](float x) {
    return computeType == CUBLAS_COMPUTE_32F ? x : std::bit_cast<float>(din::emulator::tf32_bits(x));
  };
  if (!handle->has_workspace) din::emulator::fault("cuBLAS has no workspace, so its results need not repeat");
  const Operand left{a, m, k, lda, transa != CUBLAS_OP_N};
  const Operand right{b, k, n, ldb, transb != CUBLAS_OP_N};
  if (!left.valid() || !right.valid() || !Operand{c, m, n, ldc, false}.valid()) return CUBLAS_STATUS_INVALID_VALUE;
  din::emulator::enqueue_kernel(handle->stream, [=, scale = *static_cast<const float*>(alpha),
                                                 kept = *static_cast<const float*>(beta)] {
    // Each sum goes in order of depth, and a column's sums advance side by side.
    std::vector<float> left_columns;
    for (long at = 0; at < long{m} * k; ++at) left_columns.push_back(rounded(left.at(at % m, at / m)));
    for (long column = 0; column < n; ++column) {
      std::vector<float> sums(m);
      for (long depth = 0; depth < k; ++depth) {
        const float factor = rounded(right.at(depth, column));
        for (long row = 0; row < m; ++row) sums[row] += left_columns[depth * m + row] * factor;
      }
      for (long row = 0; row < m; ++row) {
        float& target = c[row + column * ldc];
        target = kept == 0 ? scale * sums[row] : scale * sums[row] + kept * target;  // with beta 0, C need not be valid
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
