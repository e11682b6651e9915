#pragma once

#include <string>

#include "config/config.h"
#include "device/device.h"
#include "train/run_folder.h"

namespace din {

struct RunOptions : FolderOptions {
  bool dry_run = false;
  bool show_batch = false;
  std::function<void(const Path&)> on_folder;  // if given, it is told the folder when training begins
};

/// Trains, and leaves model/, state/, metrics.json and report.html in the output folder. Returns a summary for people.
/// A dry run writes nothing, and returns the shapes and the memory needed. Nor does `show_batch`, which returns the
/// first batch. All ranks call it.
std::string run_training(Config config, const RunOptions& options, Device& device);

/// Writes a synthetic config's rows into a new folder, with a config.json that trains on those files.
void write_synthetic_rows(const Config& config, const Path& folder);

}  // namespace din
