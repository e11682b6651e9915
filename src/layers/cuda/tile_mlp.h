// CUDA's TileMlp. A block takes a tile of 64 positions through every layer.
//
// A tile lies feature by feature, [features, kPitch]: the inputs, then each layer's units. A thread so reads four
// positions in one load, and the pitch of 68 puts neighbouring features on different banks. The weights stay in global
// memory: a half-warp reads the same one, and together they fit the first-level cache at the default widths.
#pragma once

#include "core/cuda/tensor_cores.h"
#include "layers/tile_mlp.h"

namespace din::cuda {

inline constexpr int kTile = 64;
inline constexpr Index kPitch = kTile + 4;
inline constexpr int kSide = 16;  // the block's threads, as a square

static_assert(Extents::kPositionUnit % kTile == 0 && kSide * kSide == kBlockThreads && 4 * kSide == kTile);

DIN_MATH float4 load4(const float* at) { return *reinterpret_cast<const float4*>(at); }
DIN_MATH void store4(float4 value, float* at) { *reinterpret_cast<float4*>(at) = value; }

/// Where tiles lie: in shared memory or, for layers too wide for that, in global memory. Block b of a fixed number
/// takes tiles b, b + blocks and so on.
struct TileMemory {
  Index floats;
  Index blocks;
  float* global = nullptr;

  /// `extra_rows` follow the units. `other_floats` is what the kernel needs elsewhere for each block.
  TileMemory(const TileMlp& mlp, Index extra_rows, Index positions, Index other_floats, Carver& carver)
      : floats((mlp.inputs(0) + mlp.units_before(mlp.count) + extra_rows) * kPitch) {
    constexpr Index kMostBlocks = 396;  // three for each multiprocessor of an H100
    constexpr Index kMostFloats = Index{1} << 26;
    blocks =
        std::clamp<Index>(std::min(ceil_div(positions, kTile), kMostFloats / (floats + other_floats)), 1, kMostBlocks);
    if (float_bytes(floats) > kMostSharedBytes) global = carver.take<float>(blocks * floats);
  }

  std::size_t shared_bytes() const { return global != nullptr ? 0 : float_bytes(floats); }
  DIN_MATH float* of_block() const { return global != nullptr ? global + blockIdx.x * floats : shared_memory<float>(); }
};

/// The tile's rows that feed `layer`, which are the outputs of the layer before.
DIN_MATH float* layer_inputs(const TileMlp& mlp, float* tile, int layer) {
  return layer == 0 ? tile : tile + (mlp.inputs(0) + mlp.units_before(layer - 1)) * kPitch;
}

/// A weight matrix, or its transpose.
struct TileFactor {
  const float* data;
  Index outputs;
  Index inputs;
  Index output_stride;
  Index input_stride;
};

// A thread owns four positions of kOutputs outputs, 16 apart, and adds their products in order of input.
template <int kOutputs, class Finish>
DIN_MATH void multiply_tile_by(const TileFactor& factor, const float* x, const Finish& finish) {
  const int position = thread_in_block() % kSide * 4;
  for (Index first = thread_in_block() / kSide; first < factor.outputs; first += Index{kSide} * kOutputs) {
    float4 sums[kOutputs] = {};
    const float* weights[kOutputs];
    for (int at = 0; at < kOutputs; ++at) {
      weights[at] = factor.data + least(first + Index{at} * kSide, factor.outputs - 1) * factor.output_stride;
    }
    for (Index input = 0; input < factor.inputs; ++input) {
      const float4 values = load4(x + input * kPitch + position);
      for (int at = 0; at < kOutputs; ++at) {
        const float weight = weights[at][input * factor.input_stride];
        sums[at] = {mul_add(weight, values.x, sums[at].x), mul_add(weight, values.y, sums[at].y),
                    mul_add(weight, values.z, sums[at].z), mul_add(weight, values.w, sums[at].w)};
      }
    }
    for (int at = 0; at < kOutputs; ++at) {
      if (const Index output = first + Index{at} * kSide; output < factor.outputs) finish(output, position, sums[at]);
    }
  }
}

/// Calls `finish(output, position, sums)` once for each output and each four positions.
template <class Finish>
DIN_MATH void multiply_tile(Precision precision, const TileFactor& factor, const float* x, const Finish& finish) {
  if (precision != Precision::kFp32) {
    return multiply_on_tensor_cores(
        precision, factor.outputs, kTile, factor.inputs,
        [&](Index output, Index input) {
          return factor.data[output * factor.output_stride + input * factor.input_stride];
        },
        [&](Index position, Index input) { return x[input * kPitch + position]; }, finish);
  }
  if (factor.outputs <= kSide) return multiply_tile_by<1>(factor, x, finish);
  if (factor.outputs <= Index{3} * kSide) return multiply_tile_by<3>(factor, x, finish);
  multiply_tile_by<5>(factor, x, finish);
}

/// Runs the first `layers` layers. On entry the inputs and any start values are in place, behind a
/// barrier. Each layer ends with a barrier.
DIN_MATH void tile_forward(const TileMlp& mlp, int layers, float* tile) {
  for (int layer = 0; layer < layers; ++layer) {
    const Input& weight = mlp.weights[layer];
    float* y = layer_inputs(mlp, tile, layer + 1);
    multiply_tile(mlp.precision, {weight.data, weight.rows, weight.width, weight.width, 1},
                  layer_inputs(mlp, tile, layer), [&](Index output, int position, float4 sum) {
                    float* target = y + output * kPitch + position;
                    const float bias = mlp.biases[layer] != nullptr ? mlp.biases[layer][output] : 0;
                    const float4 start = mlp.biases[layer] != nullptr ? float4{bias, bias, bias, bias} : load4(target);
                    sum = {start.x + sum.x, start.y + sum.y, start.z + sum.z, start.w + sum.w};
                    if (layer + 1 < mlp.count) sum = {sigmoid(sum.x), sigmoid(sum.y), sigmoid(sum.z), sigmoid(sum.w)};
                    store4(sum, target);
                  });
    __syncthreads();
  }
}

// target[o, i] gets the sum over the tile of delta[o] * x[i]. A thread owns kOutputs by 5 elements, 16 apart, and the
// same ones for every tile, so adding to the block's partial needs no barrier.
template <int kOutputs>
DIN_MATH void add_outer_products(const float* delta, const float* x, const Gradient& target) {
  constexpr int kInputs = 5;
  for (Index output = thread_in_block() / kSide; output < target.rows; output += Index{kSide} * kOutputs) {
    for (Index input = thread_in_block() % kSide; input < target.width; input += Index{kSide} * kInputs) {
      float sums[kOutputs][kInputs] = {};
      for (int position = 0; position < kTile; position += 4) {
        float4 values[kInputs];
        for (int i = 0; i < kInputs; ++i) {
          values[i] = load4(x + least(input + Index{i} * kSide, target.width - 1) * kPitch + position);
        }
        for (int o = 0; o < kOutputs; ++o) {
          const float4 d = load4(delta + least(output + Index{o} * kSide, target.rows - 1) * kPitch + position);
          for (int i = 0; i < kInputs; ++i) {
            const float4 v = values[i];
            sums[o][i] = mul_add(d.w, v.w, mul_add(d.z, v.z, mul_add(d.y, v.y, mul_add(d.x, v.x, sums[o][i]))));
          }
        }
      }
      for (int o = 0; o < kOutputs; ++o) {
        for (int i = 0; i < kInputs; ++i) {
          const Index row = output + Index{o} * kSide;
          const Index column = input + Index{i} * kSide;
          if (row < target.rows && column < target.width) target.put(row * target.width + column, sums[o][i]);
        }
      }
    }
  }
}

DIN_MATH void add_weight_gradient(Precision precision, const float* delta, const float* x, const Gradient& target) {
  if (precision != Precision::kFp32) {
    return multiply_on_tensor_cores(
        precision, target.rows, target.width, kTile,
        [&](Index output, Index position) { return delta[output * kPitch + position]; },
        [&](Index input, Index position) { return x[input * kPitch + position]; },
        [&](Index output, Index input, float4 sum) {
          const float sums[] = {sum.x, sum.y, sum.z, sum.w};
          for (int at = 0; at < 4; ++at) {
            if (input + at < target.width) target.put(output * target.width + input + at, sums[at]);
          }
        });
  }
  if (target.rows <= kSide) return add_outer_products<1>(delta, x, target);
  if (target.rows <= Index{3} * kSide) return add_outer_products<3>(delta, x, target);
  add_outer_products<5>(delta, x, target);
}

/// On entry the tile holds the inputs, the hidden units and, as the last layer's output, its gradient, which is zero
/// at positions past the end; all behind a barrier. Each layer's gradient then replaces its values, down to the
/// inputs'. `partial` is the block's own. Ends with a barrier.
DIN_MATH void tile_backward(const TileMlp& mlp, float* tile, float* partial, bool first_tile) {
  for (int layer = mlp.count - 1; layer >= 0; --layer) {
    const Input& weight = mlp.weights[layer];
    const float* delta = layer_inputs(mlp, tile, layer + 1);
    float* x = layer_inputs(mlp, tile, layer);
    float* dweight = partial + mlp.gradients_before(layer);
    add_weight_gradient(mlp.precision, delta, x, {{dweight, weight.rows, weight.width}, !first_tile});
    for (Index output = thread_in_block(); output < weight.rows; output += kBlockThreads) {
      float sum = 0;
      for (int position = 0; position < kTile; ++position) sum += delta[output * kPitch + position];
      put(Column{output}, sum, dweight + weight.size(), !first_tile);
    }
    __syncthreads();  // x has been read, and may now be overwritten
    multiply_tile(mlp.precision, {weight.data, weight.width, weight.rows, 1, weight.width}, delta,
                  [&](Index input, int position, float4 sum) {
                    float* target = x + input * kPitch + position;
                    if (layer > 0) {
                      const float4 unit = load4(target);
                      sum = {sum.x * unit.x * (1 - unit.x), sum.y * unit.y * (1 - unit.y),
                             sum.z * unit.z * (1 - unit.z), sum.w * unit.w * (1 - unit.w)};
                    }
                    store4(sum, target);
                  });
    __syncthreads();
  }
}

/// One element of the weights' gradients: the sum, in order, of the partials of the `blocks` that had a tile.
DIN_MATH void merge_partials(const TileMlp& mlp, const float* partials, Index blocks, Index element,
                             const TileMlpGradients& gradients) {
  const Index size = mlp.gradient_size();
  float sum = 0;
  for (Index block = 0; block < blocks; ++block) sum += partials[block * size + element];
  int layer = 0;
  while (element >= mlp.gradients_before(layer + 1)) ++layer;
  element -= mlp.gradients_before(layer);
  if (element < mlp.weights[layer].size()) {
    gradients.weights[layer].put(element, sum);
  } else if (gradients.biases[layer].data != nullptr) {
    gradients.biases[layer].put(element - mlp.weights[layer].size(), sum);
  }
}

}  // namespace din::cuda
