#include "core/cuda/threads.h"
#include "layers/numbers.h"

namespace din::cuda::number_kernels {
namespace {

void encode(const EncodeNumbers& args, Stream& stream) {
  for_cells(stream, args.y,
            [=] __device__(Index row, Column at) { at.store(args.at(row, at.column), args.y.row(row)); });
}

}  // namespace

void add(Kernels& kernels) { kernels.add(encode); }

}  // namespace din::cuda::number_kernels
