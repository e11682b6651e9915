#include "support/backends.h"

#include <dlfcn.h>
#include <hwy/targets.h>

#include <cstdlib>

#include "core/errors.h"
#include "device/cpu/backend.h"

namespace din::test {
namespace {

std::filesystem::path emulator_path() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libdin_cuda_emulated.so";
}

std::vector<std::string> with_cuda(std::vector<std::string> names) {
  for (const std::string& name : cuda_backends()) names.push_back(name);
  return names;
}

}  // namespace

std::vector<std::string> cuda_backends() { return {"Emulated", "Reversed", "Gpu"}; }

std::vector<std::string> main_backends() { return with_cuda({"Cpu"}); }

std::vector<std::string> every_backend() {
  std::vector<std::string> names;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  return with_cuda(names);
}

Device cpu_device(int threads) { return Device(threads); }

emulator::Controls& emulator_controls() {
  void* module = dlopen(emulator_path().c_str(), RTLD_NOW | RTLD_NOLOAD);
  return *reinterpret_cast<decltype(&din_emulator_controls)>(dlsym(module, "din_emulator_controls"))();
}

std::optional<Device> open_backend(const std::string& name) {
  if (name == "Gpu") {
    try {
      return open_device({"cuda", 2});
    } catch (const RunError&) {
      if (std::getenv("DIN_REQUIRE_GPU") != nullptr) throw;
      return std::nullopt;
    }
  }
  if (name == "Emulated" || name == "Reversed") {
    if (!std::filesystem::exists(emulator_path())) return std::nullopt;
    Device device(1, load_backend(emulator_path()));
    emulator_controls().free_bytes = -1;
    emulator_controls().reversed = name == "Reversed";
    return device;
  }
  const auto choose = [](std::int64_t target) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  };
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) choose(target);
  }
  Device device = cpu_device(3);
  choose(0);
  return device;
}

void run_script(Backend& backend, const Script& script) {
  Plan plan(backend, script);
  const Buffer arena(backend, plan.arena_bytes());
  std::string bytes(arena.bytes(), '\xFF');
  backend.upload(arena.as<void>(), bytes.data(), bytes.size());
  plan.compile(arena)();
  backend.download(bytes.data(), arena.as<void>(), bytes.size());
  for (const Block& block : plan.blocks()) {
    if (block.last_stage >= 0) std::fill_n(bytes.data() + block.offset, block.bytes, '\xFF');
  }
  EXPECT_EQ(bytes.find_first_not_of('\xFF'), bytes.npos) << "a kernel wrote between the arena's blocks";
}

}  // namespace din::test
