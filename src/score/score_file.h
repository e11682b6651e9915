#pragma once

#include <string>

#include "device/device.h"
#include "score/scorer.h"

namespace din {

struct ScoreOptions {
  std::string model;
  std::string input;   // `-` is standard input
  std::string output;  // `-` is standard output
  std::string format;  // empty: the input's extension decides
  std::string encoding = "utf-8";
  Index batch_size = Scorer::kDefaultBatchSize;
  bool explain = false;
  Index explain_top = 0;  // 0: three, if explaining; any other implies `explain`
};

/// Writes CSV with one score for each input row, in order. It streams, so the input may be of any size.
/// A file appears whole or not at all.
void score_file(const ScoreOptions& options, Device& device);

}  // namespace din
