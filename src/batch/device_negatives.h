#pragma once

#include <map>
#include <string>
#include <vector>

#include "batch/layout.h"
#include "core/recorder.h"
#include "network/weights.h"
#include "tables/negative_keys.h"

namespace din {

/// Draws a network's sampled negatives on the device. It keeps a copy there of each history's lottery and items, and of
/// their tables' maps from codes to rows. The batch then carries only the code that each draw must leave out.
class DeviceNegatives {
 public:
  /// Returns why the host has to know the negatives, as a clause for the log, or nothing if it does not.
  static std::string obstacle(const Weights& weights);
  /// Returns whether the network samples negatives, the back end can draw them, and there is no obstacle.
  static bool suits(const Weights& weights);

  /// `draws` and `maps` are those of every batch that follows.
  DeviceNegatives(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps);

  /// Records the kernels that fill in the negatives' keys of the batch at `batch`, an address of the back end.
  void record(Recorder& recorder, const BatchLayout& layout, const std::byte* batch) const;

 private:
  template <class T>
  const T* upload(std::span<const T> values);

  const Network& network_;
  Backend& backend_;
  std::vector<Buffer> memory_;
  std::map<std::size_t, DrawNegativeKeys> kernels_;  // by look-up, with the arguments that no batch changes
};

}  // namespace din
