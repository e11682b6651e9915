#pragma once

#include "api/workspaces.h"
#include "score/saved_model.h"
#include "score/scorer.h"

namespace din {

/// A model as it was loaded once, on a device of its own.
struct ModelVersion {
  /// Unless it `verifies`, a large model is not read through.
  ModelVersion(const Path& folder, const DeviceOptions& options, bool verifies)
      : device(open_device(options)), model(load_model(folder, device.backends(), !verifies)) {}

  Device device;
  std::mutex turn;  // with the device
  std::unique_ptr<LoadedModel> model;
  Workspaces<Scorer> scorers{device, turn, [this](Backends backends, ThreadPool& pool) {
                               return std::make_unique<Scorer>(model->weights, backends, pool);
                             }};
};

}  // namespace din
