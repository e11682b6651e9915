#pragma once

#include <optional>

#include "dist/team.h"
#include "io/drafts.h"
#include "train/job_tables.h"
#include "train/state.h"

namespace din {

/// Holds the best model of a run so far, with its state, as drafts in the run's folder, so that it takes no memory.
/// Only rank 0's holds anything.
class BestModelSaver {
 public:
  BestModelSaver(Path folder, const Config& config, const JobTables& tables, Experience experience)
      : folder_(std::move(folder)), config_(config), tables_(tables), experience_(std::move(experience)) {}

  /// `step` is of this run.
  void keep(const std::vector<TensorSource>& model, const std::vector<TensorSource>& state, Index step);
  bool holds_a_model() const { return whole_; }
  /// The step of the model that it holds.
  Index step() const { return step_; }
  Path model_path() const { return model_->weights_path(); }
  /// Returns the folder in which the drafts of model/ and state/ lie, for a warm start.
  Path drafts() const { return model_path().parent_path().parent_path(); }
  const ModelDraft& model() const { return *model_; }
  Path state_path() const { return state_->path(); }
  /// For scoring alone: the optimizer's state stays behind. All ranks call it.
  void restore(Weights& weights) const;
  /// Files that are added to it appear with the model. Call it only while this saver holds one.
  Publication& publication() { return *publication_; }
  /// Puts model/ and state/ in place, in the run's folder or in `subfolder` of it. Files that others have put into the
  /// old ones meanwhile are kept.
  void commit(const Path& subfolder = {});

 private:
  Path folder_;
  const Config& config_;
  const JobTables& tables_;
  Experience experience_;
  std::optional<Publication> publication_;
  std::optional<ModelDraft> model_;
  std::optional<StateDraft> state_;
  bool whole_ = false;
  Index step_ = 0;
};

/// Hands every rank the tensors of a file that only rank 0 has opened, so that no other needs to see its folder.
Weights::FindTensor broadcast_tensors(const SafetensorsFile* file, Team& team);

}  // namespace din
