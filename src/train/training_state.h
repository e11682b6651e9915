#pragma once

#include "models/network/weights.h"

namespace din {

/// The optimizer's moments of a network's dense parameters.
class OptimizerState {
 public:
  OptimizerState(const Weights& weights, const OptimizerSpec& spec);

  /// Each moment is laid out as Weights::parameters(), one after the other.
  const Buffer& memory() const { return memory_; }
  /// Returns `NAME.momentI` for each parameter.
  const std::vector<Weights::Dense>& moments() const { return moments_; }

 private:
  Buffer memory_;
  std::vector<Weights::Dense> moments_;
};

/// All the numbers that a training step changes.
struct TrainingState {
  /// The tables have no values yet.
  TrainingState(const Network& network, Backends backends, const std::vector<bool>& on_host, const OptimizerSpec& spec)
      : weights(Weights::for_training(network, backends, on_host, spec.average)), optimizer(weights, spec) {}

  /// Returns what a warm start needs besides the model: the optimizer state of the tables and of the dense parameters.
  std::vector<TensorSource> optimizer_tensors() const;
  /// Returns what a checkpoint holds, from which training goes on bit for bit.
  std::vector<TensorSource> exact_tensors() const;
  void load_exact(const Weights::FindTensor& find);
  /// Does as Weights::copy_from(), and copies the moments too.
  void copy_from(const TrainingState& other);

  Weights weights;
  OptimizerState optimizer;
};

}  // namespace din
