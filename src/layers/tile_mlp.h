// A small sigmoid MLP that runs once for each history position, inside another operation's kernel: a tile of positions
// goes through all the layers while it sits in cache or shared memory. Each back end has a tile_mlp.h with the code.
#pragma once

#include <vector>

#include "core/graph.h"
#include "core/precision.h"
#include "layers/dense.h"

namespace din {

/// The layers, of which the last has one output and no sigmoid. If the first has no bias, its kernel supplies
/// terms of its own.
struct TileMlp {
  static constexpr int kMostLayers = 8;

  int count = 0;
  Input weights[kMostLayers] = {};  // [out, in]
  const float* biases[kMostLayers] = {};
  const float* transposed[kMostLayers] = {};  // as Pass::transposed() gives them
  Precision precision = Precision::kFp32;     // which only CUDA's kernels heed

  DIN_HOST_DEVICE Index inputs(int layer) const { return weights[layer].width; }
  DIN_HOST_DEVICE Index outputs(int layer) const { return weights[layer].rows; }

  /// The outputs of all earlier layers.
  DIN_HOST_DEVICE Index units_before(int layer) const {
    Index units = 0;
    for (int earlier = 0; earlier < layer; ++earlier) units += outputs(earlier);
    return units;
  }
  DIN_HOST_DEVICE Index hidden_units() const { return units_before(count - 1); }

  /// Partial gradients lie end to end, each layer's weight and then its bias. This is where a layer's begin.
  DIN_HOST_DEVICE Index gradients_before(int layer) const {
    Index size = 0;
    for (int earlier = 0; earlier < layer; ++earlier) size += weights[earlier].size() + outputs(earlier);
    return size;
  }
  DIN_HOST_DEVICE Index gradient_size() const { return gradients_before(count); }
};

struct TileMlpGradients {
  Gradient weights[TileMlp::kMostLayers] = {};
  Gradient biases[TileMlp::kMostLayers] = {};
};

/// The graph's side of a TileMlp.
class TileMlpWeights {
 public:
  /// Declares `layers.I.weight` and `layers.I.bias` for the layers after `first`, from I = 1.
  TileMlpWeights(const Scope& scope, const DenseWeights& first, const std::vector<Index>& hidden_widths);

  const std::vector<DenseWeights>& layers() const { return layers_; }
  Values weights() const;
  Index hidden_units() const;
  /// Returns those of one position's way forward.
  Index multiply_adds() const;
  /// `others`, and every weight and bias: an operation's inputs.
  std::vector<Value> with(std::vector<Value> others) const;

  TileMlp read(Pass& pass) const;
  TileMlpGradients write_gradients(Pass& pass) const;

 private:
  std::vector<DenseWeights> layers_;
};

}  // namespace din
