#pragma once

#include "config/config.h"
#include "device/device.h"
#include "update/history.h"

namespace din {

struct UpdateOptions {
  ConfigOptions config;
  std::string output;
  std::string as_of;
  bool from_scratch = false;
  bool force = false;  // The new rows are learned and the model is promoted, whatever the checks say.
  Index kept_models = 5;
  std::string start;  // A folder without a model goes on from this run, in place of training one.
};

/// Brings the model of a folder up to date, and returns the line that its history gets. All ranks call it, and the line
/// is rank 0's. Throws InputError for a bad config or log, and if another call holds the folder.
Json run_update(const UpdateOptions& options, Device& device);

/// Puts the model before the current one back into service, and returns that line.
Json roll_back(const UpdateOptions& options);

/// Returns such a line for people.
std::string describe_call(const Json& line);

}  // namespace din
