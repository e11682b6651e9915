#include "core/thread_pool.h"

#include <sched.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

namespace din {
namespace {

#if defined(__x86_64__)
constexpr unsigned kFlushDenormals = 0x8040;  // MXCSR's FTZ and DAZ
unsigned float_control() { return _mm_getcsr(); }
void set_float_control(unsigned control) { _mm_setcsr(control); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr unsigned kFlushDenormals = 1U << 24;  // FPCR's FZ
unsigned float_control() { return __builtin_aarch64_get_fpcr(); }
void set_float_control(unsigned control) { __builtin_aarch64_set_fpcr(control); }
void relax() { asm volatile("yield"); }
#else
#error "din supports x86-64 and AArch64"
#endif

class FlushDenormals {
 public:
  FlushDenormals() { set_float_control(before_ | kFlushDenormals); }
  ~FlushDenormals() { set_float_control(before_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  unsigned before_ = float_control();
};

/// Waits actively, since waking a sleeper takes longer than most jobs. Yields now and then, in case the awaited thread
/// needs this very core. Gives up after a millisecond.
template <class Condition>
bool spin_until(const Condition& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  do {
    for (int spin = 0; spin < 512; ++spin) {
      if (done()) return true;
      relax();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// The tightest CPU quota on this process, in cores rounded up, or `cores` if that is less.
Index within_quota(Index cores) {
  const auto apply = [&](std::istream&& quota_text, std::istream* period_text) {
    Index quota = 0;
    Index period = 0;
    if (quota_text >> quota && (period_text != nullptr ? *period_text : quota_text) >> period && quota > 0) {
      cores = std::min(cores, ceil_div(quota, period));
    }
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      apply(std::ifstream("/sys/fs/cgroup" / group / "cpu.max"), nullptr);
      if (group.empty()) break;
    }
  }
  std::ifstream version1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  apply(std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), &version1_period);
  return cores;
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const Index cores = known ? CPU_COUNT(&allowed) : static_cast<Index>(std::thread::hardware_concurrency());
  return static_cast<int>(std::max<Index>(1, within_quota(cores)));
}

ThreadPool::ThreadPool(int workers) : shares_(workers) {
  process_ = getpid();
  try {
    for (int worker = 1; worker < workers; ++worker) threads_.emplace_back([this, worker] { serve(worker); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  if (getpid() != process_) {
    // After a fork the threads are the parent's. They can be neither joined nor detached, so their handles are let go.
    for (std::thread& thread : threads_) std::construct_at(&thread);
    return;
  }
  stopping_ = true;
  ++jobs_started_;
  jobs_started_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::serve(int worker) {
  for (std::uint32_t seen = 0;;) {
    if (!spin_until([&] { return jobs_started_.load(std::memory_order_acquire) != seen; })) jobs_started_.wait(seen);
    seen = jobs_started_.load();
    if (stopping_) return;
    work(worker);
  }
}

// A job ends when its tasks are done, whether or not every worker has shown up. A late worker may so claim a task of
// the next job, which is why it reads `call_` only after the claim.
void ThreadPool::work(int worker) {
  const FlushDenormals flush;
  Index finished = 0;
  for (int turn = 0; turn < workers(); ++turn) {
    std::atomic<std::uint64_t>& cursor = shares_[(worker + turn) % workers()].cursor;
    const auto open = [](std::uint64_t state) { return (state & 0xFFFFFFFF) < state >> 32; };
    while (open(cursor.load(std::memory_order_relaxed))) {
      const std::uint64_t claim = cursor.fetch_add(1, std::memory_order_acquire);
      if (!open(claim)) break;
      const auto index = static_cast<Index>(claim & 0xFFFFFFFF);
      try {
        call_(closure_, index, worker);
      } catch (...) {
        const std::lock_guard lock(error_mutex_);
        if (!error_ || index < error_index_) {
          error_ = std::current_exception();
          error_index_ = index;
        }
      }
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::run_job(Index count, const void* closure, Call call) {
  if (count <= 1 || workers() == 1) {
    const FlushDenormals flush;
    for (Index index = 0; index < count; ++index) call(closure, index, 0);
    return;
  }
  closure_ = closure;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int worker = 0; worker < workers(); ++worker) {
    const auto begin = static_cast<std::uint64_t>(ceil_div(count * worker, workers()));
    const auto end = static_cast<std::uint64_t>(ceil_div(count * (worker + 1), workers()));
    shares_[worker].cursor.store(end << 32 | begin, std::memory_order_release);
  }
  ++jobs_started_;
  jobs_started_.notify_all();
  work(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace din
