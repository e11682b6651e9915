#include <algorithm>

#include "core/cuda/threads.h"
#include "layers/places.h"

namespace din::cuda::place_kernels {
namespace {

void forward(const EmbedPlacesForward& args, Stream& stream) {
  for_cells(stream, args.y, [=] __device__(Index position, Column at) {
    at.store(at.load(args.weight.row(args.places[position])), args.y.row(position));
  });
}

/// The histories are cut into runs, each with a partial gradient of its own.
struct RunSums {
  static constexpr Index kMostRuns = 64;
  static constexpr Index kMostFloats = Index{1} << 22;

  RunSums(const EmbedPlacesBackward& args, ScratchAllocator& allocator)
      : runs(std::clamp<Index>(std::min(args.lists.count / 16, kMostFloats / args.dweight.size()), 1, kMostRuns)),
        sums{allocator.take<float>(runs * args.dweight.size()), runs * args.dweight.rows, args.dweight.width} {}

  Index runs;
  Output sums;  // [runs * places, width]
};

// One thread takes one column of one place through one run. Then one thread adds that cell's runs in order.
void backward(const EmbedPlacesBackward& args, const RunSums& scratch, Stream& stream) {
  const Index run_size = ceil_div(args.lists.count, scratch.runs);
  for_cells(stream, scratch.sums, [=] __device__(Index row, Column at) {
    const Index first = row / args.dweight.rows * run_size;
    float sum = 0;
    for (Index list = first; list < first + run_size && list < args.lists.count; ++list) {
      const Index position = args.position_of(list, row % args.dweight.rows);
      if (position >= 0) sum += at.load(args.dy.row(position));
    }
    at.store(sum, scratch.sums.row(row));
  });
  for_items(stream, args.dweight.size(), [=] __device__(Index cell) {
    float sum = 0;
    for (Index run = 0; run < scratch.runs; ++run) sum += scratch.sums.data[run * args.dweight.size() + cell];
    args.dweight.put(cell, sum);
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cuda::place_kernels
