#pragma once

#include "core/cuda/kernels.h"
#include "layers/last_states.h"

namespace din::cuda::last_state_kernels {

struct Pick : JobFor<LastStatesForward> {
  Accesses accesses() const { return {{{positions, y.rows}, states, known}, {y}}; }
  Index blocks() const { return blocks_for_cells(y); }
  DIN_MATH void run(JobBlock block) const {
    block.for_cells(y, [&](Index row, Column at) {
      const float* source = source_of(row);
      at.store(source != nullptr ? at.load(source) : 0.0F, y.row(row));
    });
  }
};

struct AddToPicked : JobFor<LastStatesBackward> {
  Accesses accesses() const { return {{{positions, dy.rows}, dy}, {dstates}}; }
  Index blocks() const { return blocks_for_cells(dy); }
  DIN_MATH void run(JobBlock block) const {
    block.for_cells(dy, [&](Index row, Column at) {
      const Index count = rows_from(row);
      float sum = 0;
      DIN_UNROLL_BY(1)
      for (Index other = row; other < row + count; ++other) sum += at.load(dy.row(other));
      if (count > 0) put(at, sum, dstates.row(positions[row]), true);
    });
  }
};

using Jobs = JobTypes<Pick, AddToPicked>;

inline void add(Kernels& kernels) { kernels.add(Jobs()); }

}  // namespace din::cuda::last_state_kernels
