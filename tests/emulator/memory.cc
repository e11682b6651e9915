#include "emulator/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "emulator/runtime.h"

namespace din::emulator {
namespace {

constexpr std::size_t kPage = 1 << 16;
constexpr unsigned char kNanByte = 0xFF;

std::size_t with_guard(std::size_t bytes) { return (bytes / kPage + 2) * kPage; }

struct Memory {
  unsigned char* base = static_cast<unsigned char*>(
      mmap(nullptr, kDeviceBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<const unsigned char*, std::size_t> allocations;
  int accesses = 0;

  Memory() { madvise(base, kDeviceBytes, MADV_HUGEPAGE); }  // the protection then changes for few entries
};

Memory& memory() {
  static Memory instance;
  return instance;
}

}  // namespace

DeviceAccess::DeviceAccess() {
  if (memory().accesses++ == 0) mprotect(memory().base, kDeviceBytes, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--memory().accesses == 0) mprotect(memory().base, kDeviceBytes, PROT_NONE);
}

void* allocate_device(std::size_t bytes) {
  if (bytes > kDeviceBytes) return nullptr;
  const std::size_t size = with_guard(bytes);
  std::size_t offset = 0;
  for (const auto& [start, other_bytes] : memory().allocations) {
    if (memory().base + offset + size <= start) break;
    offset = start - memory().base + with_guard(other_bytes);
  }
  if (offset + size > kDeviceBytes) return nullptr;
  unsigned char* start = memory().base + offset;
  const DeviceAccess access;
  ASAN_UNPOISON_MEMORY_REGION(start, size);
  std::memset(start, kNanByte, size);
  ASAN_POISON_MEMORY_REGION(start + bytes, size - bytes);
  memory().allocations[start] = bytes;
  return start;
}

bool free_device(void* address) {
  auto* start = static_cast<unsigned char*>(address);
  const auto node = memory().allocations.extract(start);
  if (node.empty()) return false;
  const std::size_t size = with_guard(node.mapped());
  const DeviceAccess access;
  ASAN_UNPOISON_MEMORY_REGION(start, size);
  if (std::any_of(start + node.mapped(), start + size, [](unsigned char byte) { return byte != kNanByte; })) {
    fault("something wrote past the end of an allocation");
  }

  ASAN_POISON_MEMORY_REGION(start, size);
  return true;
}

std::size_t free_device_bytes() {
  std::size_t free = kDeviceBytes;
  for (const auto& [start, bytes] : memory().allocations) free -= with_guard(bytes);
  return free;
}

bool on_device(const void* address, std::size_t bytes) {
  const auto* start = static_cast<const unsigned char*>(address);
  auto after = memory().allocations.upper_bound(start);
  if (after == memory().allocations.begin()) return false;
  const auto& [first, size] = *--after;
  return start + bytes <= first + size;
}

}  // namespace din::emulator
