#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/tensor.h"

namespace din {

/// The cores that this process may use, given its affinity mask and its control group's quota.
int available_cores();

/// Persistent threads for jobs that last microseconds. The calling thread is worker 0; one thread calls at a time.
///
/// Each worker starts on its own run of a job's tasks, so consecutive jobs find their rows in the same core's cache,
/// and then helps the others. Who runs a task depends on timing, so a result must never depend on the worker.
/// Tasks run with denormal floats flushed to zero, which some CPUs otherwise handle a hundred times slower.
class ThreadPool {
 public:
  explicit ThreadPool(int workers);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int workers() const { return static_cast<int>(shares_.size()); }

  /// Calls `task(index, worker)` for each index below `count`. If tasks throw, the lowest index's error is rethrown.
  template <class Task>
  void run(Index count, const Task& task) {
    run_job(count, &task,
            [](const void* closure, Index index, int worker) { (*static_cast<const Task*>(closure))(index, worker); });
  }

  /// Cuts `count` items into ranges of `size`, and calls `task(begin, end, worker)` for each.
  template <class Task>
  void run_ranges(Index count, Index size, const Task& task) {
    run(ceil_div(count, size),
        [&](Index index, int worker) { task(index * size, std::min(count, (index + 1) * size), worker); });
  }

 private:
  using Call = void (*)(const void* closure, Index index, int worker);

  struct alignas(64) Share {
    std::atomic<std::uint64_t> cursor{0};  // the end in the upper half, the next task in the lower
  };

  void run_job(Index count, const void* closure, Call call);
  void work(int worker);
  void serve(int worker);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  int process_ = 0;  // that started them
  alignas(64) std::atomic<std::uint32_t> jobs_started_{0};
  std::atomic<bool> stopping_{false};
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<Index> unfinished_{0};
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Index error_index_ = 0;
};

}  // namespace din
