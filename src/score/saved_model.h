// The model/ folder: config.json, weights.safetensors and vocab/TABLE.txt.
#pragma once

#include <vector>

#include "config/config.h"
#include "models/weights.h"

namespace din {

/// The folder appears whole or not at all, and an older one stays until then.
void save_model(const Path& folder, const Config& config, const Vocabularies& vocabularies,
                const std::vector<HostTensor>& tensors);

/// A model read back onto a back end. Nothing changes it afterwards.
struct LoadedModel {
  /// `folder` is a model/ folder, or a run's folder that holds one. Throws InputError, naming the damaged file.
  LoadedModel(const Path& folder, Backend& backend);

  Path folder;
  Config config;
  Vocabularies vocabularies;
  Network network;
  Weights weights;
};

/// The first tensor that holds NaN or an infinity, or null.
const HostTensor* first_not_finite(const std::vector<HostTensor>& tensors);

}  // namespace din
