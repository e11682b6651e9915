#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/link.h"

namespace din {

/// Calls `tick` ten times a second, on a thread of its own, until that is asked to stop.
std::jthread start_ticking(std::function<void()> tick);

/// Ends the process with status 1 when the ranks stop hearing from each other, wherever it is waiting then.
class Watchdog {
 public:
  Watchdog(int rank, double seconds);

  /// All ranks have just been heard from. It never returns once the job is ending: what a device holds after an abort
  /// is garbage.
  void feed();
  void guard(const std::shared_ptr<Link>& link);
  /// Aborts the link, and exits even if that hangs.
  [[noreturn]] void end_job(const std::string& cause);

 private:
  int rank_;
  std::atomic<Index> silent_ticks_ = 0;  // not the clock, which runs on while a whole job is suspended
  std::atomic<bool> ending_ = false;
  std::mutex mutex_;
  std::weak_ptr<Link> link_;
  std::jthread thread_;
};

}  // namespace din
