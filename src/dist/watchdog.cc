#include "dist/watchdog.h"

#include <unistd.h>

#include <condition_variable>

#include "core/log.h"

namespace din {
namespace {

constexpr Index kTicksASecond = 10;
constexpr std::chrono::seconds kLongestAbort(3);

}  // namespace

std::jthread start_ticking(std::function<void()> tick) {
  return std::jthread([tick = std::move(tick)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any asked;
    while (!asked.wait_for(lock, stop, std::chrono::milliseconds(1000 / kTicksASecond),
                           [&] { return stop.stop_requested(); }))
      tick();
  });
}

Watchdog::Watchdog(int rank, double seconds) : rank_(rank) {
  thread_ = start_ticking([this, seconds] {
    if (static_cast<double>(++silent_ticks_) < seconds * kTicksASecond) return;
    end_job(fmt::format("a rank has not answered for {:g} s, the limit that --timeout sets", seconds));
  });
}

void Watchdog::feed() {
  silent_ticks_ = 0;
  while (ending_) pause();
}

void Watchdog::guard(const std::shared_ptr<Link>& link) {
  const std::scoped_lock lock(mutex_);
  link_ = link;
}

void Watchdog::end_job(const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  ending_ = true;
  log_line(LogLevel::kError,
           fmt::format("rank {}: {}.\n  Check the hosts and their network. Then go on with --resume.", rank_, cause));
  std::thread([link = link_.lock()] {
    if (link) link->abort();
    std::_Exit(1);
  }).detach();
  std::this_thread::sleep_for(kLongestAbort);
  log_line(LogLevel::kError, fmt::format("rank {}: NCCL's abort hangs, so the process ends without it.", rank_));
  std::_Exit(1);
}

}  // namespace din
