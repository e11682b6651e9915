// Memory that is read at random. Huge pages spare it most of its TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <vector>

namespace din {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// On a cache line's start at least. Null if there is none; std::free() releases it.
inline void* allocate_for_random_access(std::size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes >= kHugePage ? kHugePage : 64, bytes) != 0) return nullptr;
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>&) {}

  T* allocate(std::size_t count) {
    if (void* memory = allocate_for_random_access(count * sizeof(T))) return static_cast<T*>(memory);
    throw std::bad_alloc();
  }
  void deallocate(T* memory, std::size_t) { std::free(memory); }
  bool operator==(const HugePageAllocator&) const = default;
};

template <class T>
using LargeVector = std::vector<T, HugePageAllocator<T>>;

}  // namespace din
