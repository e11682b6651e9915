// One warp takes one row.
#pragma once

#include "core/cuda/kernels.h"
#include "layers/cosine.h"

namespace din::cuda::cosine_kernels {

DIN_MATH float inverse_length(const float* x, Index width, int lane) {
  return 1 / sqrtf(warp_dot(x, x, width, lane) + kLeastSquaredLength);
}

struct Normalise : JobFor<UnitRowsForward> {
  Accesses accesses() const { return {{x}, {y}}; }
  Index blocks() const { return blocks_for_warps(x.rows); }
  DIN_MATH void run(JobBlock block) const {
    block.for_items_by_warps(x.live_rows(), [&](Index row, int lane) {
      const float factor = length * inverse_length(x.row(row), x.width, lane);
      for (Index column = lane; column < x.width; column += kWarp) y.row(row)[column] = x.row(row)[column] * factor;
    });
  }
};

struct Differentiate : JobFor<UnitRowsBackward> {
  Accesses accesses() const { return {{x, dy}, {dx}}; }
  Index blocks() const { return blocks_for_warps(x.rows); }
  DIN_MATH void run(JobBlock block) const {
    block.for_items_by_warps(x.live_rows(), [&](Index row, int lane) {
      const float factor = inverse_length(x.row(row), x.width, lane);
      const float along = warp_dot(x.row(row), dy.row(row), x.width, lane) * factor * factor;
      for (Column at{lane}; at.column < x.width; at.column += kWarp)
        put(at, mul_add(at.load(x.row(row)), -along, at.load(dy.row(row))) * (factor * length), dx.row(row), dx.add);
    });
  }
};

struct Logits : JobFor<CosineLogitForward> {
  Accesses accesses() const { return {{a, b}, {y}}; }
  Index blocks() const { return blocks_for_warps(y.rows); }
  DIN_MATH void run(JobBlock block) const {
    block.for_items_by_warps(y.live_rows(), [&](Index row, int lane) {
      const float cosine = warp_dot(a.row(row), b.row(row), a.width, lane);
      if (lane == 0) y.data[row] = (cosine - 1) * scale;
    });
  }
};

using Jobs = JobTypes<Normalise, Differentiate, Logits>;

inline void add(Kernels& kernels) { kernels.add(Jobs()); }

}  // namespace din::cuda::cosine_kernels
