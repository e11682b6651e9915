#pragma once

#include <optional>
#include <vector>

#include "score/scorer.h"
#include "train/checkpoints.h"
#include "train/forecast.h"
#include "train/hard_negatives.h"
#include "train/job.h"
#include "train/progress.h"
#include "train/ranking_validator.h"
#include "train/saver.h"

namespace din {

/// The training loop, which every rank runs: epochs, validation, the choice of the best model, early stopping, and
/// checkpoints.
class Trainer {
 public:
  /// `best_model` gets the weights of each best validation or, in a run without validation rows, the last.
  Trainer(const Job& job, BestModelSaver& best_model, Checkpoints* checkpoints = nullptr, Path journal = {});

  /// Throws RunError if the loss or the weights stop being finite, and Exit after the checkpoint that a signal asks
  /// for. Whether it returns or throws, no file is still being written.
  Report run(bool resumes = false);
  /// Does the same up to the choice of the best model, and neither tests nor diagnoses it.
  const Report& choose_model(bool resumes = false);
  /// Returns that model's monitored figure, with the sign that makes more better.
  std::optional<double> best_merit() const { return best_merit_; }

  /// Takes the place of run() for the job of an update. It scores each part of the new rows and then learns it, and
  /// the last weights are the best model.
  Forecast update();

 private:
  ModelView view() const { return {job_.config, job_.tables.indexes, state_.weights, {}, job_.splits.train().vectors}; }
  void resume();
  /// Takes the steps that are left, and waits for their files.
  void run_epochs();
  /// What is left of it.
  void run_epoch(Index epoch);
  /// Returns whether the checkpoint that falls due at this step is to be written.
  bool is_worth_a_checkpoint() const;
  /// Queues steps up to `last`, or until a rank has had a signal, and waits for them.
  void run_steps(const std::vector<std::uint32_t>& order, Index last);
  void check_losses();
  /// Leaves the rows' predictions in `predictions_`, and a shortlist's ranks in `ranks_`.
  Metrics evaluate(Split split);
  /// Measures the model that was kept on the test rows, and finds out where it does well and what it relies on.
  void test_and_diagnose();
  /// Has the saved model meet the rates of late tasks, given its `predictions_` for that split. Rank 0 calls it.
  void shift_late_tasks(Split split);
  /// Holds a shortlist's model against popularity and, if it has a ranker, against the shortlist alone.
  void compare_ranking(Split split);
  /// Returns the monitored figure, with the sign that makes more better.
  double figure_of_merit(const Metrics& metrics);
  /// Whether it is the best so far.
  bool note_validation(const Metrics& metrics);
  /// Adds a validation to the report.
  Metrics validate(Index epoch);
  void note_best(Index epoch);
  /// Saves the weights as the best model, as a checkpoint, or as both.
  void save(bool as_best, bool as_checkpoint);
  [[noreturn]] void diverged(const std::string& what, Index step) const;

  const Job& job_;
  Team& team_;
  BestModelSaver& best_model_;
  Checkpoints* checkpoints_;
  Path journal_;
  const TrainSpec& spec_;
  TrainingState state_;
  Stepper stepper_;
  Scorer scorer_;
  std::optional<RankingValidator> ranking_validator_;
  std::optional<HardNegatives> hard_negatives_;
  Saver saver_;
  Schedule schedule_;
  Progress progress_;
  Report report_;
  std::vector<float> predictions_;
  CatalogueRanks ranks_;
  Losses losses_;  // of the epoch, at the last look
  Index signal_ = 0;
  Index last_checkpoint_ = 0;  // its step

  std::optional<double> best_merit_;
  Index validations_without_gain_ = 0;
};

}  // namespace din
