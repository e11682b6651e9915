#include "layers/tile_mlp.h"

#include "core/pass.h"

namespace din {

TileMlpWeights::TileMlpWeights(const Scope& scope, const DenseWeights& first, const std::vector<Index>& hidden_widths)
    : layers_{first} {
  require_shapes(hidden_widths.size() < TileMlp::kMostLayers, "tile MLP", "takes at most 7 hidden layers",
                 {first.weight});
  for (std::size_t layer = 1; layer <= hidden_widths.size(); ++layer) {
    const Index outputs = layer < hidden_widths.size() ? hidden_widths[layer] : 1;
    layers_.push_back(dense_weights(scope / "layers" / layer, hidden_widths[layer - 1], outputs));
  }
}

Values TileMlpWeights::weights() const {
  Values all;
  for (const DenseWeights& layer : layers_) all.push_back(layer.weight);
  return all;
}

Index TileMlpWeights::multiply_adds() const {
  Index count = 0;
  for (const DenseWeights& layer : layers_) count += layer.multiply_adds();
  return count;
}

Index TileMlpWeights::hidden_units() const {
  Index units = 0;
  for (std::size_t layer = 1; layer < layers_.size(); ++layer) units += layers_[layer].weight.width;
  return units;
}

std::vector<Value> TileMlpWeights::with(std::vector<Value> others) const {
  for (const DenseWeights& layer : layers_) others.insert(others.end(), {layer.weight, layer.bias});
  return others;
}

TileMlp TileMlpWeights::read(Pass& pass) const {
  TileMlp mlp;
  mlp.precision = pass.precision();
  for (const DenseWeights& layer : layers_) {
    mlp.weights[mlp.count] = pass.read(layer.weight);
    mlp.transposed[mlp.count] = pass.transposed(layer.weight);
    mlp.biases[mlp.count++] = pass.read(layer.bias).data;
  }
  return mlp;
}

TileMlpGradients TileMlpWeights::write_gradients(Pass& pass) const {
  TileMlpGradients gradients;
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    gradients.weights[layer] = pass.write_gradient(layers_[layer].weight);
    gradients.biases[layer] = pass.write_gradient(layers_[layer].bias);
  }
  return gradients;
}

}  // namespace din
