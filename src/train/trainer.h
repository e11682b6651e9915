#pragma once

#include <optional>
#include <vector>

#include "score/scorer.h"
#include "train/job.h"
#include "train/progress.h"
#include "train/report.h"
#include "train/stepper.h"

namespace din {

/// The training loop: epochs, validation, the choice of the best model, and early stopping. It writes no file.
class Trainer {
 public:
  explicit Trainer(const Job& job);

  /// Throws RunError if the loss or the weights stop being finite.
  Report run();

  /// The weights of the best validation so far or, after a run without validation rows, the last. Empty before that.
  const std::vector<HostTensor>& best() const { return best_; }
  Index best_step() const { return report_.best_step; }

 private:
  void run_epoch(Index epoch);
  /// Queues steps up to `last`, and waits for them.
  Losses run_steps(const std::vector<std::uint32_t>& order, Report::Epoch& epoch, Index last);
  Losses checked_losses() const;
  Metrics evaluate(const Dataset& rows);
  Metrics validate(Index epoch);
  double figure_of_merit(const Metrics& metrics);
  void keep_weights(Index epoch);
  [[noreturn]] void diverged(const std::string& what, Index step) const;

  const Job& job_;
  const TrainSpec& spec_;
  Weights weights_;
  Stepper stepper_;
  Scorer scorer_;
  Schedule schedule_;
  Progress progress_;
  Report report_;
  Index rows_trained_ = 0;
  double seconds_trained_ = 0;
  std::vector<HostTensor> best_;
  std::optional<double> best_merit_;
  Index validations_without_gain_ = 0;
};

}  // namespace din
