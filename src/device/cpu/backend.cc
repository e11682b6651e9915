#include "device/cpu/backend.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>

#include "core/errors.h"
#include "core/huge_pages.h"
#include "core/log.h"
#include "device/kernel_list.h"

namespace din {
namespace cpu {
#define DIN_DECLARE(name) void add_##name##_kernels(KernelSet<ThreadPool>& kernels);
DIN_FOR_EACH_KERNEL_FILE(DIN_DECLARE)
#undef DIN_DECLARE
}  // namespace cpu

namespace {

/// Kernels have finished when their call returns, so one buffer is enough.
class CpuFeed : public Feed {
 public:
  CpuFeed(Backend& backend, std::size_t bytes) : buffer_(backend, bytes) {}

  std::byte* next() override { return buffer_.as<std::byte>(); }
  void send(std::size_t) override {}
  const std::byte* address() const override { return buffer_.as<std::byte>(); }

 private:
  Buffer buffer_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {
    KernelSet<ThreadPool> set(kernels_, pool);
#define DIN_ADD(name) cpu::add_##name##_kernels(set);
    DIN_FOR_EACH_KERNEL_FILE(DIN_ADD)
#undef DIN_ADD
  }

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    const std::int64_t best = hwy::SupportedAndGeneratedTargets().front();
    return fmt::format("{}, {} thread{}", best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best), workers(),
                       workers() == 1 ? "" : "s");
  }

  std::size_t free_bytes() const override { return free_host_bytes(); }
  int workers() const override { return pool_.workers(); }
  const KernelTable& kernels() const override { return kernels_; }

  std::byte* allocate(std::size_t bytes) override {
    void* memory = allocate_for_random_access(footprint(bytes));
    if (memory == nullptr) {
      throw RunError(fmt::format("out of memory: cannot allocate {}.\n  Lower the batch size or the tables' dim.",
                                 describe_bytes(bytes)));
    }

    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override { std::free(memory); }
  void zero(void* target, std::size_t bytes) override { std::memset(target, 0, bytes); }
  void copy(void* target, const void* source, std::size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(source), bytes, static_cast<std::byte*>(target));
  }
  void upload(void* target, const void* host, std::size_t bytes) override { copy(target, host, bytes); }
  void download(void* host, const void* source, std::size_t bytes) override { copy(host, source, bytes); }

  std::unique_ptr<Feed> make_feed(std::size_t bytes) override { return std::make_unique<CpuFeed>(*this, bytes); }

  std::unique_ptr<Drain> make_drain(std::size_t) override { throw std::logic_error("the CPU's memory is the host's"); }

  Launch compile(std::vector<Launch> launches) override { return in_order(std::move(launches)); }

 private:
  ThreadPool& pool_;
  KernelTable kernels_;
};

/// The number after `key` in a file of words, or the file's first word if `key` is empty.
std::size_t read_number(const std::filesystem::path& path, std::string_view key, std::size_t otherwise) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  std::size_t number = 0;
  return file >> number ? number : otherwise;
}

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool) { return std::make_unique<CpuBackend>(pool); }

std::size_t free_host_bytes(const std::filesystem::path& root) {
  constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max() / 1024;
  std::size_t free = read_number(root / "proc/meminfo", "MemAvailable:", kNoLimit) * 1024;
  const auto apply = [&](const char* mount, std::filesystem::path group, const char* limit_file, const char* used) {
    for (;; group = group.parent_path()) {
      const std::size_t limit = read_number(root / mount / group / limit_file, "", kNoLimit);
      free = std::min(free, limit - std::min(limit, read_number(root / mount / group / "memory.stat", used, 0)));
      if (group.empty()) break;
    }
  };
  // A container's limit is at the top of its hierarchy, and a batch job's further down.
  std::string version1;
  std::string version2;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::size_t path = line.find(":/");
    if (line.find(":memory:/") != std::string::npos) version1 = line.substr(path + 2);
    if (line.starts_with("0::/")) version2 = line.substr(path + 2);
  }
  apply("sys/fs/cgroup/memory", version1, "memory.limit_in_bytes", "total_rss");
  apply("sys/fs/cgroup", version2, "memory.max", "anon");
  return free;
}

}  // namespace din
