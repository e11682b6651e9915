// The CPU's TileMlp. Compiled once for each instruction set, like core/cpu/simd.h.
#if defined(DIN_LAYERS_CPU_TILE_MLP_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_LAYERS_CPU_TILE_MLP_H
#undef DIN_LAYERS_CPU_TILE_MLP_H
#else
#define DIN_LAYERS_CPU_TILE_MLP_H
#endif

#include <bit>

#include "core/cpu/gemm.h"
#include "layers/tile_mlp.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {

/// Positions in a tile. At the default widths a layer's input and output then share the first-level cache.
inline constexpr Index kTile = 4 * kGemmRows;

/// Each layer's outputs, or their gradients, for one tile: [rows, out].
struct TileUnits {
  float* layers[TileMlp::kMostLayers] = {};

  /// `hidden` holds one matrix of `capacity` rows for each hidden layer, and the tile starts at row `first` of each.
  TileUnits(const TileMlp& mlp, float* hidden, Index capacity, Index first, float* last_layer) {
    for (int layer = 0; layer + 1 < mlp.count; ++layer) {
      layers[layer] = hidden + first * mlp.outputs(layer);
      hidden += capacity * mlp.outputs(layer);
    }
    layers[mlp.count - 1] = last_layer;
  }
};

/// Scratch for the forward direction: the weights as [in, out].
class TileMlpForward {
 public:
  TileMlpForward(const TileMlp& mlp, Carver& carver) {
    for (int layer = 0; layer < mlp.count; ++layer) transposed_[layer] = carver.take<float>(mlp.weights[layer].size());
  }

  void prepare(const TileMlp& mlp, ThreadPool& pool) const {
    pool.run(mlp.count, [&](Index layer, int) {
      const Input& weight = mlp.weights[layer];
      transpose({weight.data, weight.width}, weight.rows, weight.width, {transposed_[layer], weight.rows});
    });
  }

  /// Runs the first `layers` layers. On entry the first layer's units hold their start values.
  void run(const TileMlp& mlp, int layers, const float* x, Index rows, const TileUnits& units) const {
    for (int layer = 0; layer < layers; ++layer) {
      const Index inputs = mlp.inputs(layer);
      const Index outputs = mlp.outputs(layer);
      float* y = units.layers[layer];
      const auto start = layer == 0 ? start_from(y, outputs, true) : Strided<const float>{mlp.biases[layer], 0};
      gemm({rows, outputs, inputs, as_is(x, inputs), {transposed_[layer], outputs}, {y, outputs}, start});
      if (layer + 1 < mlp.count) {
        for_columns(rows * outputs, [y](auto at) DIN_INLINE_LAMBDA { at.store(sigmoid(at.load(y)), y); });
      }
      x = y;
    }
  }

 private:
  float* transposed_[TileMlp::kMostLayers] = {};
};

/// Cuts positions into slices, each with a partial gradient of its own. The cut depends on the data alone. A power of
/// two of equal slices loads the usual thread counts evenly.
struct Slices {
  Index size;
  Index count;

  static Index most(Index positions, Index gradient_size) {
    constexpr Index kLeastPositions = 96;
    constexpr Index kMostFloats = Index{1} << 24;
    const Index limit = std::clamp<Index>(kMostFloats / gradient_size, 2, 64);
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(positions / kLeastPositions, 1, limit)));
  }

  Slices(Index positions, Index gradient_size)
      : size(round_up(std::max<Index>(1, ceil_div(positions, most(positions, gradient_size))), 4)),
        count(ceil_div(positions, size)) {}
};

/// Scratch for the backward direction: each slice's partial gradients.
class TileMlpBackward {
 public:
  TileMlpBackward(const TileMlp& mlp, Index positions, Carver& carver)
      : stride_(round_up(mlp.gradient_size(), 16)),
        partials_(carver.take<float>(Slices::most(positions, mlp.gradient_size()) * stride_)) {}

  /// On entry `deltas` holds the gradient of the last layer's output. On return it holds that of every layer's sum
  /// before the sigmoid, and `dx` that of the input; `dx` may be `x`. A slice's first tile overwrites its partials.
  void run(const TileMlp& mlp, const float* x, Index rows, const TileUnits& units, const TileUnits& deltas, float* dx,
           Index slice, bool first_tile) const {
    for (int layer = mlp.count - 1; layer >= 0; --layer) {
      const Index inputs = mlp.inputs(layer);
      const Index outputs = mlp.outputs(layer);
      const float* delta = deltas.layers[layer];
      const float* input = layer > 0 ? units.layers[layer - 1] : x;
      float* dinput = layer > 0 ? deltas.layers[layer - 1] : dx;
      float* dweight = partials_ + slice * stride_ + mlp.gradients_before(layer);
      gemm({outputs,
            inputs,
            rows,
            transposed(delta, outputs),
            {input, inputs},
            {dweight, inputs},
            start_from(dweight, inputs, !first_tile)});
      gemm({rows, inputs, outputs, as_is(delta, outputs), {mlp.weights[layer].data, inputs}, {dinput, inputs}});
      if (layer == 0) break;
      put_column_sums({delta, outputs}, rows, outputs, dweight + outputs * inputs, !first_tile);
      for_columns(rows * inputs, [=](auto at) DIN_INLINE_LAMBDA {
        const Floats unit = at.load(input);
        at.store(at.load(dinput) * unit * (1.0F - unit), dinput);
      });
    }
  }

  /// Sums the partials in order of their slices.
  void merge(const TileMlp& mlp, Index slices, const TileMlpGradients& gradients, ThreadPool& pool) const {
    const auto merge_into = [&](const Gradient& target, Index offset) {
      pool.run_ranges(target.size(), 768, [&](Index begin, Index end, int) {
        put_column_sums({partials_ + offset + begin, stride_}, slices, end - begin, target.data + begin, target.add);
      });
    };
    for (int layer = 0; layer < mlp.count; ++layer) {
      merge_into(gradients.weights[layer], mlp.gradients_before(layer));
      merge_into(gradients.biases[layer], mlp.gradients_before(layer) + mlp.weights[layer].size());
    }
  }

 private:
  Index stride_;
  float* partials_;
};

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
