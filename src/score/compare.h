#pragma once

#include "device/device.h"
#include "formats/source.h"

namespace din {

struct CompareOptions {
  std::array<std::string, 2> models;
  std::string input;
  ReadOptions read;
  TableFlags input_flags;
  std::string group;    // empty: the first model's
  std::string metric;   // that alone decides; empty for the first that differs clearly
  std::string task;     // whose figures decide; empty for the first that both models have
  bool strict = false;  // The second model is worse if any figure of any task is, calibration included.
  bool json = false;
};

struct Verdict {
  std::string text;
  bool second_is_worse;
};

/// Scores two models on the same labelled rows. Labels and groups are the columns of the first model's config.
Verdict compare_models(const CompareOptions& options, Device& device);

}  // namespace din
