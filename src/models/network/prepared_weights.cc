#include "models/network/prepared_weights.h"

#include <algorithm>

#include "layers/dense.h"

namespace din {

PreparedWeights::PreparedWeights(const Graph& graph, const VariableMemory& variables, Backend& backend)
    : values_(graph.value_count()) {
  const auto allocate = [&](Index floats) {
    return memory_.emplace_back(Buffer::zeros(backend, float_bytes(floats))).as<float>();
  };
  std::vector<bool> is_constant(graph.value_count());
  for (const Variable& variable : graph.variables()) is_constant[variable.value.id] = true;
  Values folded;
  std::vector<std::pair<Value, float*>> transposed;
  for (const Node* node : graph.nodes_for(graph.outputs(GraphOutput::kPrediction))) {
    if (std::all_of(node->inputs.begin(), node->inputs.end(),
                    [&](Value input) { return !input || is_constant[input.id]; })) {
      for (const Value& result : node->results) {
        is_constant[result.id] = true;
        values_[result.id].data = allocate(result.axis.number * result.width);
        folded.push_back(result);
      }
    }
    if (!backend.kernels().contains(typeid(TransposeWeight))) continue;
    for (const Value& weight : node->right_factors) {
      float* target = allocate(weight.width * TransposeWeight::stride(weight.axis.number));
      values_[weight.id].transposed = transposed.emplace_back(weight, target).second;
    }
  }
  EagerRunner(backend).run([&](Recorder& recorder) {
    Pass pass(graph, recorder, Mode::kScoring, {}, {}, variables);
    for (const Value& value : folded) pass.bind(value, Place::outside(values_[value.id].data));
    pass.forward(folded);
    for (const auto& [weight, target] : transposed) pass.launch(TransposeWeight{pass.read(weight), target});
  });
}

}  // namespace din
