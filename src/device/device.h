#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "core/backend.h"
#include "core/thread_pool.h"

namespace din {

struct DeviceOptions {
  std::string device = "auto";  // auto, cpu or cuda
  int threads = 0;              // 0: every available core
};

/// The host's threads, and the back end that computes.
struct Device {
  std::unique_ptr<ThreadPool> pool;
  std::unique_ptr<Backend> backend;
};

/// Logs which device it opened and, for `auto`, why. Throws RunError if `cuda` has no usable GPU.
Device open_device(const DeviceOptions& options);

/// Opens the back end in a module, which then stays loaded. Throws RunError with the reason.
std::unique_ptr<Backend> load_backend(const std::filesystem::path& module);

/// Where the programs look for the CUDA back end: `../lib`, seen from the running program.
std::filesystem::path cuda_module_path();

}  // namespace din
