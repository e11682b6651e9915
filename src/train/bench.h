#pragma once

#include <string>

#include "config/config.h"
#include "device/device.h"

namespace din {

struct BenchOptions {
  double seconds = 5;  // for training; scoring gets half as long
  bool json = false;
  bool profiles = false;
  bool skips_scoring = false;
};

/// Times training steps, with batch assembly, and then scoring, on the config's training rows. Returns the figures.
std::string run_bench(const Config& config, const BenchOptions& options, Device& device);

/// Times the host's share of a training step on a GPU, and needs no GPU. Returns the figures.
/// Throws InputError if the options ask for a profile or name a device.
std::string run_host_bench(const Config& config, const BenchOptions& options, const DeviceOptions& device);

}  // namespace din
