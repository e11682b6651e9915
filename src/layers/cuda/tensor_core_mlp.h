// A TileMlp of one or two hidden layers in bf16, with its shape known at compile time. A warp takes 16 rows through all
// the layers in its registers, and the weights are rounded once for each block, into shared memory.
//
// A hidden unit is kept as t = tanh(sum / 2), and its sigmoid is (1 + t) / 2. So the next layer has half its weight,
// and adds half the sum of that weight's row to its bias. Early in training every sigmoid is close to 0.5, where
// bfloat16 has steps of 2^-9 and would round most of the signal away; t is then close to 0, where it loses nothing.
#pragma once

#include "core/cuda/weight_gradient.h"
#include "layers/tile_mlp.h"

namespace din::cuda {

/// The layers' widths, as in MlpShape, and the weights in shared memory. The input's two parts are each padded to whole
/// panels, so that a column of the one lies in the same lane as that column of the other.
template <int kLeftWidth, int kRightWidth, int kFirstWidth, int kSecondWidth>
struct TensorCoreMlp {
  static constexpr int kLeft = kLeftWidth;
  static constexpr int kRight = kRightWidth;
  static constexpr int kFirst = kFirstWidth;
  static constexpr bool kIsDeep = kSecondWidth > 0;
  static constexpr int kLast = kIsDeep ? kSecondWidth : kFirst;  // the width of the last hidden layer
  static constexpr int kLeftPanels = panels_of(kLeft);
  static constexpr int kInputPanels = kLeftPanels + panels_of(kRight);
  static constexpr int kFirstPanels = panels_of(kFirst);
  static constexpr int kSecondPanels = kIsDeep ? panels_of(kLast) : 1;  // unused if there is no second layer
  static constexpr int kLastPanels = panels_of(kLast);

  /// What the forward pass leaves for the backward pass.
  struct Units {
    WarpFactor<kFirstPanels> first;  // only if there is a second layer
    WarpMatrix<kLastPanels> last;
    float logits[2];  // by half; the four lanes of a row have the same
  };

  SharedMatrix<kFirstPanels * kPanelWidth, kInputPanels> first_weight;
  SharedMatrix<kSecondPanels * kPanelWidth, kFirstPanels> second_weight;
  SharedRow<kFirstPanels> first_bias;
  SharedRow<kSecondPanels> second_bias;
  SharedRow<kLastPanels> output_weight;
  SharedRow<1> output_bias;

  /// Returns the first weight's column for a column of the padded input, or -1 in the padding.
  DIN_MATH static int input_column(int padded) {
    const int in_right = padded - kLeftPanels * kPanelWidth;
    if (in_right < 0) return padded < kLeft ? padded : -1;
    return in_right < kRight ? kLeft + in_right : -1;
  }

  /// A whole block loads the weights. It ends with a barrier.
  DIN_MATH void load(const TileMlp& mlp) {
    first_weight.template fill<kBlockThreads>([&](int unit, int padded) {
      const int column = input_column(padded);
      return unit < kFirst && column >= 0 ? mlp.weights[0].data[unit * (kLeft + kRight) + column] : 0.0F;
    });
    first_bias.template fill<kBlockThreads>(
        [&](int unit) { return unit < kFirst && mlp.biases[0] != nullptr ? mlp.biases[0][unit] : 0.0F; });
    if constexpr (kIsDeep) {
      second_weight.template fill<kBlockThreads>([&](int unit, int input) {
        return unit < kLast && input < kFirst ? mlp.weights[1].data[unit * kFirst + input] / 2 : 0.0F;
      });
      second_bias.template fill<kBlockThreads>(
          [&](int unit) { return unit < kLast ? centred_bias<kFirst>(mlp, 1, unit) : 0.0F; });
    }
    constexpr int kOutputLayer = kIsDeep ? 2 : 1;
    output_weight.template fill<kBlockThreads>(
        [&](int input) { return input < kLast ? mlp.weights[kOutputLayer].data[input] / 2 : 0.0F; });
    output_bias.template fill<kBlockThreads>([&](int) { return centred_bias<kLast>(mlp, kOutputLayer, 0); });
    __syncthreads();
  }

  /// `start(panel)` gives what the first layer's products are added to. The one output is summed in float32.
  template <class Start>
  DIN_MATH Units forward(const WarpFactor<kInputPanels>& x, const Start& start) const {
    Units units;
    DIN_UNROLL
    for (int panel = 0; panel < kFirstPanels; ++panel) {
      Panel sum = start(panel);
      first_weight.apply(x, panel, sum);
      if constexpr (kIsDeep) {
        units.first.set(panel, activated(sum));
      } else {
        units.last.panels[panel] = activated(sum);
      }
    }
    float sums[2] = {};
    DIN_UNROLL
    for (int panel = 0; panel < kLastPanels; ++panel) {
      if constexpr (kIsDeep) {
        Panel sum = second_bias.panel(panel);
        second_weight.apply(units.first, panel, sum);
        units.last.panels[panel] = activated(sum);
      }
      const Panel weight = output_weight.panel(panel);
      DIN_UNROLL
      for (int cell = 0; cell < 4; ++cell) {
        sums[cell / 2] = mul_add(units.last.panels[panel].cells[cell], weight.cells[cell], sums[cell / 2]);
      }
    }
    const float bias = output_bias.panel(0).cells[0];
    units.logits[0] = bias + sum_across_row(sums[0]);
    units.logits[1] = bias + sum_across_row(sums[1]);
    return units;
  }

 private:
  template <int kInputs>
  DIN_MATH static float centred_bias(const TileMlp& mlp, int layer, int unit) {
    float sum = 0;
    for (int input = 0; input < kInputs; ++input) sum += mlp.weights[layer].data[unit * kInputs + input];
    return mul_add(sum, 0.5F, mlp.biases[layer][unit]);
  }

  DIN_MATH static Panel activated(Panel sums) {
    DIN_UNROLL
    for (float& cell : sums.cells) cell = approximate_tanh(0.5F * cell);
    return sums;
  }
};

/// The shared memory of a kernel that also runs the backward pass.
template <class Mlp>
struct TrainingMemory {
  Mlp mlp;
  StagedRows<Mlp::kInputPanels> inputs;
  StagedRows<Mlp::kFirstPanels> first;  // the first layer's units, and then the gradients of its sums
  StagedRows<Mlp::kSecondPanels> second_deltas;

  // Each warp's sums over all of its rows, once the tiles are done.
  float output_weight_sums[kBlockWarps][Mlp::kLastPanels * kPanelWidth];
  float second_bias_sums[kBlockWarps][Mlp::kSecondPanels * kPanelWidth];
  float output_bias_sums[kBlockWarps][1];
};

/// The backward pass. Each thread of the block has one of these, in which it keeps its share of the weights' gradients
/// from tile to tile.
///
/// The biases after the first layer are summed in float32, by the lanes. Under a softmax their terms all but cancel,
/// and half of each such sum enters its weight's gradient, where the terms' rounding would outweigh the rest.
template <class Mlp>
class TensorCoreMlpGradients {
 public:
  /// A whole block begins a tile with this, before the forward pass, which then frees the inputs' registers early.
  DIN_MATH static void stage_inputs(TrainingMemory<Mlp>& memory, const WarpFactor<Mlp::kInputPanels>& x) {
    __syncthreads();  // Every warp has read the staged rows of the tile before.
    memory.inputs.store(x);
  }

  /// A whole block takes that tile back through the layers, and each warp gets the gradients of its first layer's sums.
  /// Rows that do not exist have a gradient of zero in `dlogits`.
  DIN_MATH WarpFactor<Mlp::kFirstPanels> backward(TrainingMemory<Mlp>& memory, const typename Mlp::Units& units,
                                                  const float (&dlogits)[2]) {
    const WarpFactor<Mlp::kLastPanels> last_deltas = through_output(memory.mlp, units, dlogits);
    WarpFactor<Mlp::kFirstPanels> first_deltas;
    if constexpr (Mlp::kIsDeep) {
      memory.first.store(units.first);
      memory.second_deltas.store(last_deltas);
      __syncthreads();  // Every warp has staged its rows.
      second_.add(memory.second_deltas, 0, memory.first);
      first_deltas = through_second(memory.mlp, units, last_deltas);
      __syncthreads();  // Every warp has read the units, which their gradients now replace.
    } else {
      first_deltas = last_deltas;
    }
    memory.first.store(first_deltas);
    __syncthreads();  // Every warp has staged its rows.
    first_.add(memory.first, 0, memory.inputs);
    return first_deltas;
  }

  /// A whole block writes its sums to `partial`, laid out as TileMlp::gradients_before() says.
  DIN_MATH void write(TrainingMemory<Mlp>& memory, float* partial) const {
    share_lane_sums(memory);
    constexpr int kInputs = Mlp::kLeft + Mlp::kRight;
    first_.for_weights([&](int unit, int padded, float sum) {
      const int column = Mlp::input_column(padded);
      if (unit < Mlp::kFirst && column >= 0) partial[unit * kInputs + column] = sum;
    });
    partial += Mlp::kFirst * kInputs;
    first_.for_biases([&](int unit, float sum) {
      if (unit < Mlp::kFirst) partial[unit] = sum;
    });
    partial += Mlp::kFirst;

    const int thread = thread_in_block();
    if constexpr (Mlp::kIsDeep) {
      second_.for_weights([&](int unit, int input, float sum) {
        if (unit >= Mlp::kLast || input >= Mlp::kFirst) return;
        partial[unit * Mlp::kFirst + input] = (sum + total(memory.second_bias_sums, unit)) / 2;
      });
      partial += Mlp::kLast * Mlp::kFirst;
      if (thread < Mlp::kLast) partial[thread] = total(memory.second_bias_sums, thread);
      partial += Mlp::kLast;
    }
    const float output_bias = total(memory.output_bias_sums, 0);
    if (thread < Mlp::kLast) partial[thread] = (total(memory.output_weight_sums, thread) + output_bias) / 2;
    if (thread == 0) partial[Mlp::kLast] = output_bias;
  }

 private:
  /// Returns the derivative of t by its sum, times the gradient of t.
  DIN_MATH static float before_activation(float gradient, float t) { return gradient * mul_add(-0.5F * t, t, 0.5F); }

  /// Adds a panel's cells to running sums down its columns. Two lanes of neighbouring rows join their cells: the one
  /// with the even row sums their first column and the other their second, so each needs only one register.
  ///
  /// The last shuffle merely swaps two lanes' sums of the same column. It keeps the compiler from putting the additions
  /// off until the end of the tile, which would hold their terms in registers all that while.
  DIN_MATH static void add_down_columns(const Panel& terms, float& sum) {
    const float first = terms.cells[0] + terms.cells[2];
    const float second = terms.cells[1] + terms.cells[3];
    const bool is_odd = lane_row() % 2 == 1;
    sum += (is_odd ? second : first) + __shfl_xor_sync(~0U, is_odd ? first : second, 4);
    sum = __shfl_xor_sync(~0U, sum, 8);
  }

  DIN_MATH WarpFactor<Mlp::kLastPanels> through_output(const Mlp& mlp, const typename Mlp::Units& units,
                                                       const float (&dlogits)[2]) {
    WarpFactor<Mlp::kLastPanels> deltas;
    output_bias_ += dlogits[0] + dlogits[1];
    DIN_UNROLL
    for (int panel = 0; panel < Mlp::kLastPanels; ++panel) {
      const Panel weight = mlp.output_weight.panel(panel);
      Panel weight_terms;
      Panel delta;
      DIN_UNROLL
      for (int cell = 0; cell < 4; ++cell) {
        const float t = units.last.panels[panel].cells[cell];
        weight_terms.cells[cell] = dlogits[cell / 2] * t;
        delta.cells[cell] = before_activation(dlogits[cell / 2] * weight.cells[cell], t);
      }
      add_down_columns(weight_terms, output_weight_[panel]);
      if constexpr (Mlp::kIsDeep) add_down_columns(delta, second_bias_[panel]);
      deltas.set(panel, delta);
    }
    return deltas;
  }

  DIN_MATH static WarpFactor<Mlp::kFirstPanels> through_second(const Mlp& mlp, const typename Mlp::Units& units,
                                                               const WarpFactor<Mlp::kSecondPanels>& second_deltas) {
    WarpFactor<Mlp::kFirstPanels> deltas;
    DIN_UNROLL
    for (int panel = 0; panel < Mlp::kFirstPanels; ++panel) {
      Panel delta{};
      mlp.second_weight.apply_transposed(second_deltas, panel, delta);
      const Panel t = units.first.get(panel);
      DIN_UNROLL
      for (int cell = 0; cell < 4; ++cell) delta.cells[cell] = before_activation(delta.cells[cell], t.cells[cell]);
      deltas.set(panel, delta);
    }
    return deltas;
  }

  /// Leaves each warp's sums in shared memory, behind a barrier.
  DIN_MATH void share_lane_sums(TrainingMemory<Mlp>& memory) const {
    const auto share = [](float sum, float& target) {
      sum += __shfl_xor_sync(~0U, sum, 8);
      sum += __shfl_xor_sync(~0U, sum, 16);
      if (lane_row() < 2) target = sum;
    };
    const int warp = warp_in_block();
    DIN_UNROLL
    for (int panel = 0; panel < Mlp::kLastPanels; ++panel) {
      const int unit = panel * kPanelWidth + lane_column() + lane_row() % 2;
      share(output_weight_[panel], memory.output_weight_sums[warp][unit]);
      if constexpr (Mlp::kIsDeep) share(second_bias_[panel], memory.second_bias_sums[warp][unit]);
    }
    const float output_bias = sum_down_column(output_bias_);
    if (lane_in_warp() == 0) memory.output_bias_sums[warp][0] = output_bias;
    __syncthreads();
  }

  template <int kWidth>
  DIN_MATH static float total(const float (&of_warps)[kBlockWarps][kWidth], int column) {
    float sum = 0;
    for (int warp = 0; warp < kBlockWarps; ++warp) sum += of_warps[warp][column];
    return sum;
  }

  WeightGradient<Mlp::kFirstPanels, Mlp::kInputPanels, true> first_;
  WeightGradient<Mlp::kSecondPanels, Mlp::kFirstPanels, false> second_;
  // These two are the lane's sums from add_down_columns().
  float second_bias_[Mlp::kSecondPanels] = {};
  float output_weight_[Mlp::kLastPanels] = {};
  float output_bias_ = 0;
};

}  // namespace din::cuda
