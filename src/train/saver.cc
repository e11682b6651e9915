#include "train/saver.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"

namespace din {

bool Saver::make_room() {
  if (copies_ && !copy_) {
    Backend& host = *job_.device.host;
    try {
      copy_.emplace(job_.network, Backends{host, host, alone_, nullptr}, job_.on_host, job_.config.optimizer);
    } catch (const RunError&) {  // the system refuses the memory, as under `ulimit -v`
      copies_ = false;
    }
  }
  if (!copies_ && !std::exchange(has_said_why_not_, true)) {
    log_info("the host cannot spare {} for a copy of the weights, so training waits while they are saved",
             describe_bytes(job_.copy_for_saving.bytes));
  }
  return copies_;
}

void Saver::save_beside_training(const Write& write) {
  const Stopwatch stalled;
  weights_.lead([&] {
    wait();
    if (!make_room()) return write(weights_);
    copy_->copy_from(weights_);
    writing_ = std::async(std::launch::async, write, std::cref(*copy_));
  });
  stalled_seconds_ += stalled.seconds();
}

void Saver::save_now(const Write& write) {
  weights_.lead([&] {
    wait();
    write(weights_);
  });
}

void Saver::wait() {
  if (writing_.valid()) writing_.get();
}

void Saver::finish() {
  job_.device.team->lead([&] { wait(); });
}

void Saver::check() {
  const bool has_ended = writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  if (job_.device.team->largest(has_ended ? 1 : 0) > 0) finish();
}

void Saver::finish_after_error() {
  // Ranks that have failed together are all here, and must hear from rank 0 while it waits.
  if (job_.device.team->has_failed()) return finish();
  wait();
}

}  // namespace din
