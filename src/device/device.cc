#include "device/device.h"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/log.h"
#include "device/cpu/backend.h"
#include "device/module.h"
#include "io/files.h"

#define DIN_QUOTE(name) #name
#define DIN_NAME_OF(macro) DIN_QUOTE(macro)

namespace din {
namespace {

/// The host has a driver and din a back end for it, so the user is likely to expect the GPU.
struct MissingLibrary : RunError {
  using RunError::RunError;
};

std::unique_ptr<Backend> open_cuda(int local_rank) {
  // Asking for the driver first spares a host without one the loading of cuBLAS.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) throw RunError("no NVIDIA driver is installed");
  const std::filesystem::path module = cuda_module_path();
  if (!std::filesystem::exists(module)) {
    throw RunError(
        fmt::format("{} is missing; run scripts/build.sh with the CUDA toolkit's nvcc on the PATH", module.string()));
  }
  if (dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr)
    throw MissingLibrary(fmt::format("{}; install CUDA 13, or beside the wheel its extra din[cuda]", dlerror()));
  return load_backend(module, local_rank);
}

struct Neighbours {
  int earlier = 0;  // ranks on this host before this one
  int sharing = 0;  // ranks, with this one, that may run on the same cores
};

Neighbours find_neighbours(Team& team) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const std::string host = fmt::format("{}\n", name.data());
  const std::string own = host + std::string(reinterpret_cast<const char*>(&cores), sizeof cores);
  const std::vector<std::string> all = team.all_gather(own);
  Neighbours found;
  for (int rank = 0; rank < team.size(); ++rank) {
    found.earlier += rank < team.rank() && all[rank].starts_with(host) ? 1 : 0;
    found.sharing += all[rank] == own ? 1 : 0;
  }
  return found;
}

}  // namespace

std::filesystem::path cuda_module_path() { return module_path("libdin_cuda.so"); }

std::unique_ptr<Backend> load_backend(const std::filesystem::path& module, int local_rank) {
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw RunError(dlerror());
  const auto open = reinterpret_cast<decltype(&DIN_MODULE_ENTRY)>(dlsym(library, DIN_NAME_OF(DIN_MODULE_ENTRY)));
  if (open == nullptr) throw RunError(fmt::format("{} belongs to another version of din; rebuild it", module.string()));
  std::array<char, 1024> error{};
  std::unique_ptr<Backend> backend(open(local_rank, error.data(), error.size()));
  if (!backend) throw RunError(error.data());
  return backend;
}

Device::Device(int threads, std::unique_ptr<Backend> other)
    : pool(std::make_unique<ThreadPool>(threads)),
      host(make_cpu_backend(*pool)),
      backend(other ? std::move(other) : host) {}

void Device::join(std::shared_ptr<Team> ranks) {
  team = std::move(ranks);
  link =
      backend->make_link({team->rank(), team->size(), [&](const std::string& own) { return team->all_gather(own); }});
  if (!link) link = make_host_link(*team);
  team->guard(link);
}

Device open_device(const DeviceOptions& options, const std::shared_ptr<Team>& team) {
  if (options.device != "auto" && options.device != "cpu" && options.device != "cuda")
    throw InputError(
        fmt::format("unknown device {}.{}", quote(options.device), suggest(options.device, {"auto", "cpu", "cuda"})));
  if (options.threads < 0 || options.threads > DeviceOptions::kMostThreads)
    throw InputError(fmt::format("threads is {}, and must be from 1 to {}, or 0 for all cores.", options.threads,
                                 DeviceOptions::kMostThreads));
  const Neighbours neighbours = find_neighbours(*team);
  std::unique_ptr<Backend> gpu;
  std::string reason;
  team->together([&] {
    try {
      if (options.device != "cpu") gpu = open_cuda(neighbours.earlier);
    } catch (const RunError& error) {
      if (options.device == "cuda")
        throw RunError(
            fmt::format("--device cuda: no usable GPU: {}.\n  Use --device cpu to run without one.", error.what()));
      reason = fmt::format("; no GPU is used because {}", error.what());
      if (dynamic_cast<const MissingLibrary*>(&error) != nullptr) log_warning("the GPU is not used: {}.", error.what());
    }
  });
  const std::vector<std::string> gpus = team->all_gather(gpu ? gpu->serial_number() : "");
  team->together([&] {
    if (gpus[0].empty() != !gpu)
      throw InputError(
          fmt::format("one of this rank and rank 0 has a GPU, and the other has none{}.\n  Start one rank for each "
                      "GPU, or add --device cpu.",
                      reason));
    if (gpu && std::count(gpus.begin(), gpus.end(), gpus[team->rank()]) > 1)
      throw InputError(
          "two ranks have the same GPU, which NCCL refuses.\n  Start one rank for each GPU, or add --device cpu.");
  });
  Device device(options.threads > 0 ? options.threads : std::max(1, available_cores() / neighbours.sharing),
                std::move(gpu));
  device.scoring_precision = options.scoring_precision;
  if (device.backends().are_one() && options.scoring_precision.value_or(Precision::kFp32) != Precision::kFp32)
    log_warning("--precision has no effect: the CPU computes in float32.");
  if (team->size() > 1 && options.links) device.join(team);
  if (options.announces)
    log_info("device: {} ({}){}{}", device.backend->name(), device.backend->description(),
             team->size() > 1 ? fmt::format(" on each of {} ranks", team->size()) : "", reason);
  return device;
}

}  // namespace din
