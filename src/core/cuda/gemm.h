#pragma once

#include "core/cuda/stream.h"
#include "core/tensor.h"

namespace din::cuda {

struct Factor {
  Input matrix;
  bool transposed = false;
};

/// result = left * right, or that added to it, in float32 and over the matrices' whole capacity.
inline void gemm(const Stream& stream, const Factor& left, const Factor& right, const Output& result, bool add) {
  // cuBLAS is column-major, and so sees each matrix transposed: it is asked for result^T = right^T * left^T.
  const auto operation = [](const Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto width = [](const auto& matrix) { return static_cast<int>(matrix.width); };
  const auto depth = static_cast<int>(left.transposed ? left.matrix.rows : left.matrix.width);
  const float one = 1;
  const float kept = add ? 1 : 0;
  check(cublasSgemm(stream.blas, operation(right), operation(left), width(result), static_cast<int>(result.rows), depth,
                    &one, right.matrix.data, width(right.matrix), left.matrix.data, width(left.matrix), &kept,
                    result.data, width(result)),
        "multiplying matrices");
}

}  // namespace din::cuda
