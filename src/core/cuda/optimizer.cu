#include "core/cuda/threads.h"
#include "core/optimizer.h"

namespace din::cuda::optimizer_kernels {
namespace {

#include "core/optimizer_math.h"

void update(const Update& args, Stream& stream) {
  const Index size = args.weights.size();
  for_items(stream, size, [=] __device__(Index cell) {
    const float scale = args.gradient_scale != nullptr ? *args.gradient_scale : 1.0F;
    update_weights(args.rule, *args.rates, args.gradient.data[cell] * scale, Column{cell}, args.weights.data,
                   args.state, size);
  });
}

struct NormScratch {
  Index blocks;
  double* parts;

  NormScratch(const SquaredNorm& args, ScratchAllocator& allocator)
      : blocks(blocks_for(args.values.size() / 16)), parts(allocator.take<double>(blocks)) {}
};

void squared_norm(const SquaredNorm& args, const NormScratch& scratch, Stream& stream) {
  const Input values = args.values;
  double* parts = scratch.parts;
  double* result = args.result;
  sum_by_blocks(
      stream, values.size(), scratch.blocks,
      [=] __device__(Index at) {
        return at < values.live_rows() * values.width ? values.data[at] * values.data[at] : 0.0F;
      },
      [=] __device__(Index block, double sum) { parts[block] = sum; });
  sum_by_blocks(
      stream, scratch.blocks, 1, [=] __device__(Index block) { return parts[block]; },
      [=] __device__(Index, double sum) { *result = sum; });
}

void clip(const ClipScale& args, Stream& stream) {
  for_items(stream, 1, [=] __device__(Index) { *args.scale = clip_scale(args); });
}

void blend(const Blend& args, Stream& stream) {
  for_cells(stream, args.values, [=] __device__(Index row, Column at) { blend_cell(args, row, at); });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(update);
  kernels.add(blend);
  kernels.add(squared_norm);
  kernels.add(clip);
}

}  // namespace din::cuda::optimizer_kernels
