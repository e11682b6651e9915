#include "emulator/simt.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <span>
#include <vector>

#include "emulator/controls.h"
#include "emulator/runtime.h"

namespace din::emulator {

Position position;

namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 256 << 10;

enum class State { kAtBarrier, kAtExchange, kReturned };

struct Thread {
  fiber self;
  fiber scheduler;
  State state = State::kReturned;
  std::uint64_t given = 0;
  std::uint64_t taken = 0;
  unsigned source = 0;
};

const std::function<void()>* current_kernel = nullptr;

/// The fibers serve every launch and never end, so they are never destroyed either.
Thread* const kThreads = new Thread[kMostThreads];

void pause(State state) {
  Thread& thread = kThreads[position.thread.x];
  thread.state = state;
  thread.scheduler = std::move(thread.scheduler).resume();
}

void resume(unsigned index) {
  Thread& thread = kThreads[index];
  if (!thread.self) {
    thread.self =
        fiber(std::allocator_arg, boost::context::fixedsize_stack(kStackBytes), [&thread](fiber&& scheduler) -> fiber {
          thread.scheduler = std::move(scheduler);
          while (true) {
            (*current_kernel)();
            pause(State::kReturned);
          }
        });
  }
  position.thread.x = index;
  thread.self = std::move(thread.self).resume();
}

unsigned in_turn(unsigned turn, unsigned count) { return din_emulator_controls()->reversed ? count - 1 - turn : turn; }

/// Whether the threads wait in `state`. They must do so all together or not at all.
bool all_wait(std::span<Thread> threads, State state, const char* complaint) {
  const auto waiting = std::count_if(threads.begin(), threads.end(), [&](const Thread& t) { return t.state == state; });
  if (waiting != 0 && waiting != std::ssize(threads)) fault(complaint);
  return waiting != 0;
}

void run_warp(unsigned first) {
  const std::span<Thread> lanes(kThreads + first, kWarp);
  while (true) {
    for (unsigned turn = 0; turn < kWarp; ++turn) resume(first + in_turn(turn, kWarp));
    if (!all_wait(lanes, State::kAtExchange, "only some lanes of a warp reached a shuffle")) return;
    for (Thread& lane : lanes) lane.taken = lanes[lane.source % kWarp].given;
  }
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes, const std::function<void()>& kernel) {
  if (threads % kWarp != 0 || threads > kMostThreads) fault("a block must be from 1 to 32 whole warps");
  constexpr std::size_t kGuardBytes = 256;
  std::vector<unsigned char> shared(shared_bytes + kGuardBytes);
  current_kernel = &kernel;
  position.grid.x = blocks;
  position.shared = shared.data();
  for (unsigned block = 0; block < blocks; ++block) {
    position.block.x = in_turn(block, blocks);
    std::fill(shared.begin(), shared.end(), 0xFF);
    do {
      for (unsigned warp = 0; warp < threads / kWarp; ++warp) run_warp(in_turn(warp, threads / kWarp) * kWarp);
    } while (all_wait({kThreads, threads}, State::kAtBarrier, "only some threads of a block reached a barrier"));
    if (std::any_of(shared.end() - kGuardBytes, shared.end(), [](unsigned char byte) { return byte != 0xFF; })) {
      fault("a kernel wrote past the end of its shared memory");
    }
  }
}

void block_barrier() { pause(State::kAtBarrier); }

std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned source) {
  Thread& thread = kThreads[position.thread.x];
  thread.given = bits;
  thread.source = source;
  pause(State::kAtExchange);
  return thread.taken;
}

}  // namespace din::emulator
