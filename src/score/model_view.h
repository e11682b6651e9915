#pragma once

#include <map>

#include "config/config.h"
#include "models/network/weights.h"

namespace din {

/// What scoring reads of a model, whether it has been saved or is still in training. It owns nothing.
struct ModelView {
  const Config& config;
  const TableIndexes& tables;
  const Weights& weights;
  std::span<const float> corrections;                    // as Network::Correction has them, on the host
  std::map<Index, Matrix<const std::uint32_t>> vectors;  // Training holds its items' vectors apart, as in a Dataset.
};

}  // namespace din
