#pragma once

#include <string>

#include "config/config.h"
#include "device/device.h"

namespace din {

struct RunOptions {
  std::string output;  // empty: a new folder under runs/
  bool force = false;
  bool dry_run = false;
};

/// Trains, and leaves model/ and metrics.json in the output folder. Returns a summary for people.
/// A dry run writes nothing, and returns the shapes and the memory needed.
std::string run_training(const Config& config, const RunOptions& options, Device& device);

/// Writes a synthetic config's rows into a new folder, with a config.json that trains on those files.
void write_synthetic_rows(const Config& config, const Path& folder);

}  // namespace din
