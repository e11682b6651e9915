#pragma once

#include "core/cuda/threads.h"
#include "core/tensor.h"

namespace din::cuda {

/// A block of a matrix's whole capacity, as one side of a product.
struct Window {
  float* data;  // written only as a product's result
  Index height;
  Index width;
  Index stride;
  bool flipped = false;

  template <class T>
  Window(const Matrix<T>& all)  // NOLINT(google-explicit-constructor)
      : data(const_cast<float*>(all.data)), height(all.rows), width(all.width), stride(all.width) {}

  Window rows(Index first, Index count) const {
    Window part = *this;
    part.data += first * stride;
    part.height = count;
    return part;
  }

  Window columns(Index first, Index count) const {
    Window part = *this;
    part.data += first;
    part.width = count;
    return part;
  }

  Window transposed() const {
    Window other = *this;
    other.flipped = !flipped;
    return other;
  }
};

/// result = left * right, or that added to it. Both of the lower precisions round the factors to tf32. They lie in
/// float32, so bfloat16 would move no fewer bytes, and Dice magnifies the rounding of the head's products.
inline void gemm(const Stream& stream, const Window& left, const Window& right, const Window& result, bool add) {
  // cuBLAS is column-major, and so sees each matrix transposed: it is asked for result^T = right^T * left^T.
  const auto operation = [](const Window& factor) { return factor.flipped ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto narrow = [](Index size) { return static_cast<int>(size); };
  const float one = 1;
  const float kept = add ? 1 : 0;
  const cublasComputeType_t precision =
      stream.precision == Precision::kFp32 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_FAST_TF32;
  check(cublasGemmEx(stream.blas, operation(right), operation(left), narrow(result.width), narrow(result.height),
                     narrow(left.flipped ? left.height : left.width), &one, right.data, CUDA_R_32F,
                     narrow(right.stride), left.data, CUDA_R_32F, narrow(left.stride), &kept, result.data, CUDA_R_32F,
                     narrow(result.stride), precision, CUBLAS_GEMM_DEFAULT),
        "multiplying matrices");
}

/// cuBLAS sums over a matrix's whole capacity. The slack belongs to nobody, so even an input's may be written.
inline void zero_slack(const Stream& stream, const Input& matrix) {
  if (matrix.live == nullptr) return;
  constexpr Index kThreads = Index{1} << 15;  // They start at the slack, which is a small part of the capacity.
  float* cells = const_cast<float*>(matrix.data);
  for_items(stream, std::min(kThreads, matrix.size()), [=] __device__(Index thread) {
    for (Index cell = matrix.live_rows() * matrix.width + thread; cell < matrix.size(); cell += kThreads)
      cells[cell] = 0;
  });
}

}  // namespace din::cuda
