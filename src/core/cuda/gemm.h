#pragma once

#include "core/cuda/stream.h"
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

/// result = left * right, or that added to it, in float32.
inline void gemm(const Stream& stream, const Window& left, const Window& right, const Window& result, bool add) {
  // cuBLAS is column-major, and so sees each matrix transposed: it is asked for result^T = right^T * left^T.
  const auto operation = [](const Window& factor) { return factor.flipped ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto narrow = [](Index size) { return static_cast<int>(size); };
  const float one = 1;
  const float kept = add ? 1 : 0;
  check(cublasSgemm(stream.blas, operation(right), operation(left), narrow(result.width), narrow(result.height),
                    narrow(left.flipped ? left.height : left.width), &one, right.data, narrow(right.stride), left.data,
                    narrow(left.stride), &kept, result.data, narrow(result.stride)),
        "multiplying matrices");
}

}  // namespace din::cuda
