// Runs of din_train on the tiny project, on any number of ranks.
#pragma once

#include <nlohmann/json.hpp>

#include "support/training.h"

namespace din::test {

class TrainingCommand : public testing::Test {
 protected:
  /// The start of a shell line. Mpi runs on CPUs, Emulated with --gpus on the emulator and its NCCL, and Gpu on real
  /// ones. Empty if this build or machine lacks that.
  std::string din_train(const std::string& how = "Cpu", int ranks = 1) const { return launch("din_train", how, ranks); }
  std::string launch(const std::string& program, const std::string& how, int ranks) const;
  static std::string flags(const Settings& settings, const std::string& run = "run");

  Finished run(const std::string& line) const { return run_command(folder_, line); }
  Finished succeed(const std::string& line) const;
  std::string weights(const std::string& run) const { return read_file(folder_.path() / run / "model" / kWeightsFile); }
  nlohmann::json metrics(const std::string& run) const {
    return nlohmann::json::parse(read_file(folder_.path() / run / "metrics.json"));
  }

  /// Starts `line`, waits until the shell's `condition` holds, runs `action` with the process in $job, and waits for
  /// it.
  Finished interrupt(const std::string& line, const std::string& condition, const std::string& action) const;

  /// The start values, rates and tolerances of benchmarks/check.py, for "sgd" or "adam".
  static Settings as_in_check(const std::string& optimizer);
  /// Each tensor's error is held against its own change since the run `start`.
  void expect_same_changes(const std::string& got, const std::string& want, const std::string& start,
                           const std::string& optimizer) const;

  TinyProject project_{98};
  const Scratch& folder_ = project_.folder();
};

}  // namespace din::test
