// The auxiliary loss in bf16. A warp takes 8 positions: its upper half is [state, event] and its lower half is
// [state, negative] for the same ones. So a lane holds both terms of a state's gradient.
#include "layers/cuda/tensor_core_kernels.h"
#include "layers/cuda/tensor_core_mlp.h"

namespace din::cuda::tensor_core_auxiliary {
namespace {

constexpr int kWarpPairs = kWarpRows / 2;
constexpr int kBlockPairs = kBlockRows / 2;

/// The rows of a lane's pair. Both are -1 for a position that begins a history or lies past the end.
struct Pair {
  int state = -1;
  int event = -1;

  DIN_MATH Pair(Segments lists, int end, int position) {
    if (!continues_list(lists, end, position)) return;
    state = position - 1;
    event = position;
  }
};

template <int kWidth>
DIN_MATH WarpMatrix<panels_of(kWidth)> load_pair(const float* events, const float* negatives, const Pair& pair) {
  WarpMatrix<panels_of(kWidth)> values;
  load_half<kWidth>(events, pair.event, 0, values);
  load_half<kWidth>(negatives, pair.event, 1, values);
  return values;
}

// A position's state, event and negative belong to one lane's pair alone, so the gradients are added without atomics.
template <class Mlp>
DIN_MATH void add_input_gradients(const Mlp& mlp, const AuxiliaryLoss& args, const Pair& pair,
                                  const WarpFactor<Mlp::kFirstPanels>& deltas) {
  auto dstates = load_rows<Mlp::kLeft>(args.dstates.data, {{pair.state, -1}});
  auto devents = load_pair<Mlp::kRight>(args.devents.data, args.dnegatives.data, pair);
  DIN_UNROLL
  for (int panel = 0; panel < Mlp::kLeftPanels; ++panel) {
    Panel& dstate = dstates.panels[panel];
    mlp.first_weight.apply_transposed(deltas, panel, dstate);
    dstate.cells[0] += dstate.cells[2];
    dstate.cells[1] += dstate.cells[3];
  }
  DIN_UNROLL
  for (int panel = 0; panel < panels_of(Mlp::kRight); ++panel) {
    mlp.first_weight.apply_transposed(deltas, Mlp::kLeftPanels + panel, devents.panels[panel]);
  }
  store_half<Mlp::kLeft>(dstates, 0, args.dstates.data, pair.state);
  store_half<Mlp::kRight>(devents, 0, args.devents.data, pair.event);
  store_half<Mlp::kRight>(devents, 1, args.dnegatives.data, pair.event);
}

// A block takes tiles of 64 positions. Its bytes of shared memory are a template argument, so that
// benchmarks/gpu_budget.py finds them in the kernel's name.
template <class Mlp, int kSharedBytes>
__global__ void __launch_bounds__(kBlockThreads, 1)
    tensor_core_auxiliary_loss(const __grid_constant__ AuxiliaryLoss args, PartialGradients partials,
                               const float* pairs, float* losses) {
  static_assert(kSharedBytes <= kMostSharedBytes);
  auto& memory = *shared_memory<TrainingMemory<Mlp>>();
  memory.mlp.load(args.mlp);
  TensorCoreMlpGradients<Mlp> gradients;
  const float dloss_of_pair = args.dloss.data[0] / *pairs;
  const auto end = static_cast<int>(args.lists.positions());
  const auto stride = static_cast<int>(gridDim.x) * kBlockPairs;
  float loss = 0;
  for (int tile = static_cast<int>(blockIdx.x) * kBlockPairs; tile < end; tile += stride) {
    const Pair pair(args.lists, end, tile + warp_in_block() * kWarpPairs + lane_row());
    WarpFactor<Mlp::kInputPanels> inputs;
    inputs.set(0, load_rows<Mlp::kLeft>(args.states.data, {{pair.state, pair.state}}));
    inputs.set(Mlp::kLeftPanels, load_pair<Mlp::kRight>(args.events.data, args.negatives.data, pair));
    gradients.stage_inputs(memory, inputs);
    const auto units = memory.mlp.forward(inputs, [&](int panel) { return memory.mlp.first_bias.panel(panel); });

    // The four lanes of a row have the same logits. The first of them counts the event's loss, and the second the
    // negative's.
    const float against = lane_column() == 0 ? -units.logits[0] : units.logits[1];
    if (pair.event >= 0 && lane_column() <= 2) loss += softplus(against);
    const float scale = pair.event >= 0 ? dloss_of_pair : 0;
    const float dlogits[] = {-scale * approximate_sigmoid(-units.logits[0]),
                             scale * approximate_sigmoid(units.logits[1])};
    add_input_gradients(memory.mlp, args, pair, gradients.backward(memory, units, dlogits));
  }
  loss = warp_sum(loss);
  if (lane_in_warp() == 0) losses[blockIdx.x * kBlockWarps + warp_in_block()] = loss;
  gradients.write(memory, partials.of_block());
}

}  // namespace
}  // namespace din::cuda::tensor_core_auxiliary

namespace din::cuda {

void auxiliary_loss_on_tensor_cores(const AuxiliaryLoss& args, const PartialGradients& partials, const float* pairs,
                                    float* losses, const Stream& stream) {
  with_compiled_shape(kAuxiliaryShapes, shape_of(args), [&](auto index) {
    constexpr MlpShape kShape = kAuxiliaryShapes[decltype(index)::value];
    using Mlp = TensorCoreMlp<kShape.left, kShape.right, kShape.first, kShape.second>;
    constexpr int kBytes = sizeof(TrainingMemory<Mlp>);
    launch(tensor_core_auxiliary::tensor_core_auxiliary_loss<Mlp, kBytes>, stream, partials.blocks(), kBytes, args,
           partials, pairs, losses);
  });
}

}  // namespace din::cuda
