#include "core/cuda/threads.h"
#include "layers/dropout.h"

namespace din::cuda::dropout_kernels {
namespace {

void apply_mask(const ApplyMask& args, Stream& stream) {
  for_cells(stream, args.x, [=] __device__(Index row, Column at) {
    put(at, at.load(args.x.row(row)) * args.factor(args.seed_of(row), at.column), args.y.row(row), args.y.add);
  });
}

}  // namespace

void add(Kernels& kernels) { kernels.add(apply_mask); }

}  // namespace din::cuda::dropout_kernels
