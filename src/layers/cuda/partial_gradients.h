#pragma once

#include "core/cuda/column_sums.h"
#include "layers/tile_mlp.h"

namespace din::cuda {

/// Kernels that sum weight gradients run a fixed number of blocks, which take the tiles of positions in turn. So the
/// order of the sums depends on the batch alone, on every GPU. The number is a multiple of an H100's multiprocessors.
inline constexpr Index kMultiprocessors = 132;

/// Scratch memory in which each block of a kernel leaves its share of some weights' gradients, laid end to end.
class PartialGradients {
 public:
  PartialGradients(Index blocks, Index size, ScratchAllocator& allocator)
      : partials_{allocator.take<float>(blocks * size), blocks, size}, sums_(Input{nullptr, blocks, size}, allocator) {}

  Index blocks() const { return partials_.rows; }
  /// Every block must write all of its row, even if it had no tile.
  DIN_MATH float* of_block() const { return partials_.row(blockIdx.x); }

  /// A whole block that had no tile calls this.
  DIN_MATH void clear_block() const {
    for (Index element = thread_in_block(); element < partials_.width; element += kBlockThreads)
      of_block()[element] = 0;
  }

  /// Adds up the blocks' shares in a fixed order, and calls `finish(element, sum)` once for each element.
  template <class Finish>
  void merge(const Stream& stream, const Finish& finish) const {
    const Output partials = partials_;
    sums_.run(
        stream, [=] __device__(Index block, Column at, float* sums) { sums[0] += at.load(partials.row(block)); },
        [=] __device__(Index element, const double* totals) { finish(element, static_cast<float>(totals[0])); });
  }

 private:
  Output partials_;
  ColumnSums<1> sums_;
};

/// Merges partial gradients that are laid out as TileMlp::gradients_before() says.
void merge_mlp_gradients(const Stream& stream, const PartialGradients& partials, const TileMlp& mlp,
                         const TileMlpGradients& gradients);

}  // namespace din::cuda
