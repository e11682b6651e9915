// The CPU's TileMlp. Compiled once for each instruction set, like core/cpu/simd.h.
#if defined(DIN_LAYERS_CPU_TILE_MLP_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DIN_LAYERS_CPU_TILE_MLP_H
#undef DIN_LAYERS_CPU_TILE_MLP_H
#else
#define DIN_LAYERS_CPU_TILE_MLP_H
#endif

#include "core/cpu/slices.h"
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

  /// In a worker's own memory, of kTile * (hidden units + 1) floats.
  TileUnits(const TileMlp& mlp, float* own) : TileUnits(mlp, own, kTile, 0, own + kTile * mlp.hidden_units()) {}
};

/// Scratch for the forward direction: the weights as [in, out].
class TileMlpForward {
 public:
  TileMlpForward(const TileMlp& mlp, ScratchAllocator& allocator) {
    for (int layer = 0; layer < mlp.count; ++layer)
      transposed_[layer] = {mlp.weights[layer], mlp.transposed[layer], allocator};
  }

  void prepare(const TileMlp& mlp, ThreadPool& pool) const {
    if (!transposed_[0].needs_filling()) return;
    pool.run(mlp.count, [&](Index layer, int) { transposed_[layer].fill(mlp.weights[layer]); });
  }

  const TransposedWeight& first_weight() const { return transposed_[0]; }

  static void activate(const TileMlp& mlp, int layer, Index rows, float* y) {
    if (layer + 1 == mlp.count) return;
    for_columns(rows * mlp.outputs(layer), [y](auto at) DIN_INLINE_LAMBDA { at.store(sigmoid(at.load(y)), y); });
  }

  /// Runs the layers from the second up to `end`. Each kernel has its own way with the first.
  HWY_FLATTEN void run(const TileMlp& mlp, int end, Index rows, const TileUnits& units) const {
    for (int layer = 1; layer < end; ++layer) {
      const float* x = units.layers[layer - 1];
      const Index inputs = mlp.inputs(layer);
      const Index outputs = mlp.outputs(layer);
      float* y = units.layers[layer];

      if (outputs == 1) {  // A product would use one lane of each vector.
        const float* weight = mlp.weights[layer].data;
        const float bias = *mlp.biases[layer];
        for (Index row = 0; row < rows; ++row) y[row] = dot(x + row * inputs, weight, inputs) + bias;
      } else {
        gemm({rows,
              outputs,
              inputs,
              as_is(x, inputs),
              transposed_[layer].from(0),
              {y, outputs},
              {mlp.biases[layer], 0}});
      }
      activate(mlp, layer, rows, y);
    }
  }

 private:
  TransposedWeight transposed_[TileMlp::kMostLayers];
};

/// Scratch for the backward direction: each slice's partial gradients. The first weight's lies as [in, out].
class TileMlpBackward {
 public:
  TileMlpBackward(const TileMlp& mlp, Index positions, ScratchAllocator& allocator)
      : partials_(Slices::most(positions, mlp.gradient_size()), mlp.gradient_size(), allocator) {}

  float* partial(Index slice) const { return partials_.of(slice); }

  /// Runs the layers from the last down to the second. On entry `deltas` holds the gradient of the last layer's output,
  /// and on return that of every layer's sum before the sigmoid.
  void run(const TileMlp& mlp, Index rows, const TileUnits& units, const TileUnits& deltas, Index slice,
           bool overwrites_partial) const {
    for (int layer = mlp.count - 1; layer > 0; --layer) {
      const Index inputs = mlp.inputs(layer);
      const Index outputs = mlp.outputs(layer);
      const float* delta = deltas.layers[layer];
      const float* input = units.layers[layer - 1];
      float* dinput = deltas.layers[layer - 1];
      float* dweight = partial(slice) + mlp.gradients_before(layer);
      put_weight_gradient({delta, outputs}, outputs, {input, inputs}, inputs, rows, {dweight, inputs},
                          !overwrites_partial);
      put_column_sums({delta, outputs}, rows, outputs, dweight + outputs * inputs, !overwrites_partial);
      gemm({rows, inputs, outputs, as_is(delta, outputs), {mlp.weights[layer].data, inputs}, {dinput, inputs}});
      for_columns(rows * inputs, [=](auto at) DIN_INLINE_LAMBDA {
        const Floats unit = at.load(input);
        at.store(at.load(dinput) * unit * (1.0F - unit), dinput);
      });
    }
  }

  void merge(const TileMlp& mlp, Index slices, const TileMlpGradients& gradients, ThreadPool& pool) const {
    for (int layer = 0; layer < mlp.count; ++layer) {
      const Index bias = layer == 0
                             ? partials_.merge_transposed(slices, 0, gradients.weights[0], pool)
                             : partials_.merge(slices, mlp.gradients_before(layer), gradients.weights[layer], pool);
      partials_.merge(slices, bias, gradients.biases[layer], pool);
    }
  }

 private:
  Partials partials_;
};

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
