#pragma once

#include <optional>

#include "train/job.h"
#include "train/state.h"

namespace din {

/// Holds the best model of a run so far, with its state, as drafts in the run's folder, so that it takes no memory.
/// Only rank 0's holds anything.
class Keeper {
 public:
  Keeper(Path folder, const Job& job) : folder_(std::move(folder)), job_(job) {}

  /// `step` is of this run.
  void keep(const std::vector<TensorSource>& model, const std::vector<TensorSource>& state, Index step);
  bool holds_a_model() const { return whole_; }
  /// The step of the model that it holds.
  Index step() const { return step_; }
  Path model_path() const { return model_->weights_path(); }
  Path state_path() const { return state_->path(); }
  /// For scoring alone: the optimizer's state stays behind. All ranks call it.
  void restore(Weights& weights) const;
  /// Puts model/ and state/ in place.
  void commit();

 private:
  Path folder_;
  const Job& job_;
  std::optional<ModelDraft> model_;
  std::optional<StateDraft> state_;
  bool whole_ = false;
  Index step_ = 0;
};

/// Hands every rank the tensors of a file that only rank 0 has opened, so that no other needs to see its folder.
Weights::FindTensor broadcast_tensors(const SafetensorsFile* file, Team& team);

}  // namespace din
