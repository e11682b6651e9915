#include "layers/auxiliary_loss.h"
#include "layers/cuda/tile_mlp.h"

namespace din::cuda::auxiliary_loss_kernels {
namespace {

/// A tile's first 32 columns are [state, event] for 32 positions, and the others [state, negative] for the same.
/// A position that begins a history, or lies past the end, has zero inputs and a zero gradient.
constexpr int kPairs = kTile / 2;
static_assert(kPairs == kWarp);

struct Scratch {
  TileMemory memory;
  float* partials;  // [blocks, gradient size]
  float* losses;    // [blocks, 2]
  float* divisor;

  Scratch(const AuxiliaryLoss& args, Carver& carver)
      : memory(args.mlp, 1, 2 * args.states.rows, args.mlp.gradient_size(), carver),
        partials(carver.take<float>(memory.blocks * args.mlp.gradient_size())),
        losses(carver.take<float>(2 * memory.blocks)),
        divisor(carver.take<float>(1)) {}
};

/// Calls `visit(pair, feature, at)` for each input of each pair; `at` is the column within the state or the event.
template <class Visit>
DIN_MATH void for_pair_inputs(const AuxiliaryLoss& args, const Visit& visit) {
  const auto inputs = static_cast<int>(args.mlp.inputs(0));
  for (int cell = thread_in_block(); cell < kPairs * inputs; cell += kBlockThreads) {
    const int feature = cell % inputs;
    visit(cell / inputs, feature, Column{feature < args.states.width ? feature : feature - args.states.width});
  }
}

// A position's state, event and negative belong to one tile alone, so the gradients are added without atomics.
__global__ void __launch_bounds__(kBlockThreads)
    judge_tiles(const __grid_constant__ AuxiliaryLoss args, Scratch scratch) {
  float* tile = scratch.memory.of_block();
  float* logits = layer_inputs(args.mlp, tile, args.mlp.count);
  auto* counts = reinterpret_cast<std::int32_t*>(logits + kPitch);  // for each pair, whether it does
  const int thread = thread_in_block();
  float loss = 0;
  for (Index index = blockIdx.x; index * kPairs < args.lists.positions(); index += gridDim.x) {
    const Index begin = index * kPairs;
    if (const Index position = begin + thread; thread < kPairs) {
      counts[thread] =
          position < args.lists.positions() && position > args.lists.begin(args.lists.owner(position)) ? 1 : 0;
    }
    __syncthreads();
    for_pair_inputs(args, [&](int pair, Index feature, Column at) {
      float* target = tile + feature * kPitch + pair;
      target[0] = target[kPairs] = 0;
      if (counts[pair] == 0) return;
      const bool of_state = feature < args.states.width;
      target[0] = at.load(of_state ? args.states.row(begin + pair - 1) : args.events.row(begin + pair));
      target[kPairs] = of_state ? target[0] : at.load(args.negatives.row(begin + pair));
    });
    __syncthreads();
    tile_forward(args.mlp, args.mlp.count, tile);
    if (thread < kTile) {
      const float sign = thread < kPairs ? -1 : 1;
      const float against = sign * logits[thread];
      const bool counted = counts[thread % kPairs] != 0;
      if (counted) loss += softplus(against);
      logits[thread] = counted ? sigmoid(against) * sign * args.dloss.data[0] / *scratch.divisor : 0;
    }
    __syncthreads();
    tile_backward(args.mlp, tile, scratch.partials + blockIdx.x * args.mlp.gradient_size(), index == blockIdx.x);
    for_pair_inputs(args, [&](int pair, Index feature, Column at) {
      if (counts[pair] == 0) return;
      const float* source = tile + feature * kPitch + pair;
      if (feature < args.states.width)
        return put(at, source[0] + source[kPairs], args.dstates.row(begin + pair - 1), true);
      put(at, source[0], args.devents.row(begin + pair), true);
      put(at, source[kPairs], args.dnegatives.row(begin + pair), true);
    });
    __syncthreads();  // the next tile overwrites `counts`
  }
  loss = warp_sum(loss);
  if (thread == 0 || thread == kPairs) scratch.losses[2 * blockIdx.x + thread / kPairs] = loss;
}

void run(const AuxiliaryLoss& given, const Scratch& scratch, Stream& stream) {
  AuxiliaryLoss args = given;
  args.mlp.precision = stream.precision;
  const Segments lists = args.lists;
  float* loss = args.loss.data;
  sum_by_blocks(
      stream, lists.count, 1,
      [=] __device__(Index row) { return fmax(static_cast<double>(lists.end(row) - lists.begin(row) - 1), 0.0); },
      [=] __device__(Index, double pairs) { *scratch.divisor = static_cast<float>(fmax(pairs, 1.0)); });
  launch(judge_tiles, stream, scratch.memory.blocks, scratch.memory.shared_bytes(), args, scratch);
  sum_by_blocks(
      stream, 2 * scratch.memory.blocks, 1, [=] __device__(Index part) { return scratch.losses[part]; },
      [=] __device__(Index, double sum) { *loss = static_cast<float>(sum / *scratch.divisor); });
  for_items(stream, args.mlp.gradient_size(), [=] __device__(Index element) {
    merge_partials(args.mlp, scratch.partials, least(scratch.memory.blocks, ceil_div(lists.positions(), kPairs)),
                   element, args.dmlp);
  });
}

}  // namespace

void add(Kernels& kernels) { kernels.add(run); }

}  // namespace din::cuda::auxiliary_loss_kernels
