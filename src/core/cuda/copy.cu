#include "core/copy.h"
#include "core/cuda/threads.h"

namespace din::cuda {
namespace {

void fill(const Fill& args, Stream& stream) {
  for_cells(stream, args.target, [=] __device__(Index row, Column at) { at.store(args.value, args.target.row(row)); });
}

void copy_to_row(const CopyToRow& args, Stream& stream) {
  for_cells(stream, args.source, [=] __device__(Index row, Column at) {
    at.store(at.load(args.source.row(row)), args.target + (*args.first_row + row) * args.source.width);
  });
}

}  // namespace

void add_copy_kernels(Kernels& kernels) {
  kernels.add(fill);
  kernels.add(copy_to_row);
}

}  // namespace din::cuda
