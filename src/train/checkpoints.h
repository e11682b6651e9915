// checkpoints/step-N.safetensors: all that a run needs to go on, whatever its rank count, in one checksummed file.
//
//   tables.NAME.rows     each row as it is stored in training; see TableRows
//   NAME, NAME.momentI   the dense tensors and their optimizer's state
//   best.model.*, best.state.*   the best model so far, unless it is this step's
//
// The metadata holds the format's version, the config, the input's description and the report so far. The order of the
// rows and every random number follow from the seed and the step.
#pragma once

#include <optional>

#include "train/best_model_saver.h"
#include "train/report.h"
#include "train/stepper.h"

namespace din {

/// Where a run stands. The last of the report's epochs may be under way, with these losses.
struct ResumeState {
  Report report;
  Losses losses;
};

/// Returns the config that the run's checkpoints were written with, or nothing if none can be read.
std::optional<Config> config_of_checkpoints(const Path& run);

/// Rank 0 alone touches the files.
class Checkpoints {
 public:
  /// `input` is from describe_input().
  Checkpoints(Path run, const Config& config, std::string input)
      : run_(std::move(run)), config_(config), input_(std::move(input)) {}

  /// All ranks call it. It reads the newest that is sound, with a warning for each that is not. Throws InputError if
  /// none is, or if it belongs to another config or other data.
  ResumeState load(TrainingState& state, BestModelSaver& best_model);
  /// Only rank 0 calls it, through a Saver. The oldest are removed once the new one is whole.
  void save(const ResumeState& resume_state, const TrainingState& state, const BestModelSaver& best_model);

 private:
  std::unique_ptr<SafetensorsFile> open_newest();

  Path run_;
  const Config& config_;
  std::string input_;
  std::vector<Path> damaged_;
};

}  // namespace din
