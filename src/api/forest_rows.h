#pragma once

#include "api/service.h"

namespace din {

/// Some rows under a forest alone, on the CPU: to check a forest's file, or to time the layer.
class ForestRows {
 public:
  /// `columns` are as in a config. Throws InputError.
  ForestRows(const Path& file, const std::vector<std::string>& columns, const Service::OpenRows& rows, int threads);

  std::vector<float> margins();

 private:
  Device device_;
  PackedForest forest_;
  OwnedArray<std::uint32_t> words_;
  Index rows_ = 0;
  std::vector<std::byte> scratch_;
};

}  // namespace din
