#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <vector>

#include "core/arena.h"
#include "core/backend.h"

namespace din {

/// Some bytes into a block of the arena, or an address outside the arena.
struct Place {
  static constexpr int kOutside = -1;
  int block = kOutside;
  std::uintptr_t offset = 0;

  static Place outside(const void* address) { return {kOutside, reinterpret_cast<std::uintptr_t>(address)}; }
  Place after(std::size_t bytes) const { return {block, offset + bytes}; }
  bool empty() const { return block == kOutside && offset == 0; }
};

/// Takes down a step: the kernels that it calls, and the memory that each stage of it touches.
///
/// A step is a script that is run twice. The first run only learns the lifetimes, from the calls to use(), so nobody
/// declares them; the second receives real addresses. A script must therefore do the same both times.
class Recorder {
 public:
  Place reserve(std::size_t bytes);

  /// The address is good until end_stage().
  template <class T>
  T* use(Place place) {
    return reinterpret_cast<T*>(address_of(place));
  }

  /// Memory for the current stage alone.
  template <class T>
  T* temporary(Index count) {
    return use<T>(reserve(static_cast<std::size_t>(count) * sizeof(T)));
  }

  template <class Args>
  void launch(const Args& args, const Work& work = {}) {
    static_assert(std::is_trivially_copyable_v<Args>, "arguments travel to the device by value");
    launch(typeid(Args), &args, work);
  }

  /// Returns whether the back end has a kernel for these arguments. A few kernels exist only on the GPU.
  template <class Args>
  bool has_kernel() const {
    return backend_.kernels().contains(typeid(Args));
  }

  /// A call that the host makes at this point of every step, such as a collective.
  void call(Launch on_host) {
    if (!planning()) launches_.push_back(backend_.between_kernels(std::move(on_host)));
  }

  void end_stage() { ++stage_; }

 private:
  friend class Plan;

  Recorder(Backend& backend, std::vector<Block>& blocks, std::uintptr_t arena)
      : backend_(backend), blocks_(blocks), arena_(arena) {}

  bool planning() const { return arena_ == 0; }
  std::uintptr_t address_of(Place place);
  void launch(std::type_index type, const void* args, const Work& work);

  Backend& backend_;
  std::vector<Block>& blocks_;
  std::uintptr_t arena_;
  std::vector<Launch> launches_;
  int reserved_ = 0;
  int stage_ = 0;
};

/// Runs one kernel at once on the host's back end, for arguments that differ from call to call.
template <class Args>
void run_on_host(const Backend& host, const Args& args, std::vector<std::byte>& scratch) {
  const Kernel& kernel = host.kernels().at(typeid(Args));
  ScratchAllocator sizing(kUnplaced, host.workers());
  kernel(&args, sizing);
  scratch.resize(std::max(scratch.size(), sizing.used()));
  ScratchAllocator allocator(reinterpret_cast<std::uintptr_t>(scratch.data()), host.workers());
  kernel(&args, allocator)();
}

using Script = std::function<void(Recorder&)>;

/// A script with its memory laid out.
class Plan {
 public:
  Plan(Backend& backend, Script script);

  std::size_t arena_bytes() const { return arena_bytes_; }
  const std::vector<Block>& blocks() const { return blocks_; }

  /// The step, ready to run any number of times in `arena`, which has arena_bytes() or more.
  Launch compile(const Buffer& arena);

 private:
  friend class EagerRunner;

  std::vector<Launch> launches_in(const Buffer& arena);

  Backend& backend_;
  Script script_;
  std::vector<Block> blocks_;
  std::size_t arena_bytes_ = 0;
};

/// Runs scripts whose sizes differ from call to call, kernel by kernel, in an arena that grows as they need.
class EagerRunner {
 public:
  explicit EagerRunner(Backend& backend) : backend_(backend) {}

  Plan reserve(Script script);
  void run(Script script) { in_order(reserve(std::move(script)).launches_in(arena_))(); }

 private:
  Backend& backend_;
  Buffer arena_;
};

}  // namespace din
