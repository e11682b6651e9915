#include "layers/cuda/partial_gradients.h"

namespace din::cuda {

void merge_mlp_gradients(const Stream& stream, const PartialGradients& partials, const TileMlp& mlp,
                         const TileMlpGradients& gradients) {
  partials.merge(stream, [=] __device__(Index element, float sum) {
    int layer = 0;
    while (element >= mlp.gradients_before(layer + 1)) ++layer;
    element -= mlp.gradients_before(layer);
    if (element < mlp.weights[layer].size()) {
      gradients.weights[layer].put(element, sum);
    } else if (gradients.biases[layer].data != nullptr) {
      gradients.biases[layer].put(element - mlp.weights[layer].size(), sum);
    }
  });
}

}  // namespace din::cuda
