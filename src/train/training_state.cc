#include "train/training_state.h"

#include <algorithm>

namespace din {

OptimizerState::OptimizerState(const Weights& weights, const OptimizerSpec& spec) {
  const Index count = spec.rule().state_floats(1);
  const Index size = weights.parameters().size();
  memory_ = Buffer::zeros(weights.backend(), float_bytes(std::max<Index>(count, 1) * size));
  for (const Variable& variable : weights.network().graph().variables()) {
    for (Index moment = 0; variable.role == Variable::kParameter && moment < count; ++moment) {
      moments_.push_back({variable.name + ".moment" + std::to_string(moment + 1), variable.shape,
                          memory_.as<float>() + moment * size + variable.offset});
    }
  }
}

std::vector<TensorSource> TrainingState::optimizer_tensors() const {
  std::vector<TensorSource> tensors = weights.table_state_tensors();
  weights.append_sources(optimizer.moments(), tensors);
  return tensors;
}

std::vector<TensorSource> TrainingState::exact_tensors() const {
  std::vector<TensorSource> tensors = weights.exact_tensors();
  weights.append_sources(optimizer.moments(), tensors);
  return tensors;
}

void TrainingState::load_exact(const Weights::FindTensor& find) {
  weights.load_exact(find);
  for (const Weights::Dense& moment : optimizer.moments()) weights.set(moment, find(moment.name, moment.shape));
}

void TrainingState::copy_from(const TrainingState& other) {
  weights.copy_from(other.weights);
  const Buffer& source = other.optimizer.memory();
  other.weights.backend().download(optimizer.memory().as<void>(), source.as<void>(), source.bytes());
}

}  // namespace din
