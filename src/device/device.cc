#include "device/device.h"

#include <dlfcn.h>

#include <array>

#include "core/errors.h"
#include "core/log.h"
#include "device/cpu/backend.h"
#include "device/module.h"

#define DIN_QUOTE(name) #name
#define DIN_NAME_OF(macro) DIN_QUOTE(macro)

namespace din {
namespace {

std::unique_ptr<Backend> open_cuda() {
  // Asking for the driver first spares a host without one the loading of cuBLAS.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) throw RunError("no NVIDIA driver is installed");
  const std::filesystem::path module = cuda_module_path();
  if (!std::filesystem::exists(module)) {
    throw RunError(
        fmt::format("{} is missing; run scripts/build.sh with the CUDA toolkit's nvcc on the PATH", module.string()));
  }
  return load_backend(module);
}

}  // namespace

std::filesystem::path cuda_module_path() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "libdin_cuda.so";
}

std::unique_ptr<Backend> load_backend(const std::filesystem::path& module) {
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw RunError(dlerror());
  const auto open = reinterpret_cast<decltype(&DIN_MODULE_ENTRY)>(dlsym(library, DIN_NAME_OF(DIN_MODULE_ENTRY)));
  if (open == nullptr) throw RunError(fmt::format("{} belongs to another version of din; rebuild it", module.string()));
  std::array<char, 1024> error{};
  std::unique_ptr<Backend> backend(open(error.data(), error.size()));
  if (!backend) throw RunError(error.data());
  return backend;
}

Device open_device(const DeviceOptions& options) {
  Device device{std::make_unique<ThreadPool>(options.threads > 0 ? options.threads : available_cores()), nullptr};
  std::string reason;
  if (options.device != "cpu") {
    try {
      device.backend = open_cuda();
    } catch (const RunError& error) {
      if (options.device == "cuda") {
        throw RunError(
            fmt::format("--device cuda: no usable GPU: {}.\n  Use --device cpu to run without one.", error.what()));
      }
      reason = fmt::format("; no GPU is used because {}", error.what());
    }
  }
  if (!device.backend) device.backend = make_cpu_backend(*device.pool);
  log_info("device: {} ({}){}", device.backend->name(), device.backend->description(), reason);
  return device;
}

}  // namespace din
