#include "train/saver.h"

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"

namespace din {

bool Saver::make_room() {
  if (copies_ && !copy_) {
    Backend& host = state_.weights.backends().host;
    try {
      const Network& network = state_.weights.network();
      copy_.emplace(network, Backends{host, host, alone_, nullptr}, std::vector<bool>(network.tables().tables.size()),
                    optimizer_);
    } catch (const RunError&) {  // the system refuses the memory, as under `ulimit -v`
      copies_ = false;
    }
  }
  if (!copies_ && !std::exchange(has_said_why_not_, true)) {
    log_info("the host cannot spare {} for a copy of the weights, so training waits while they are saved",
             describe_bytes(copy_bytes_));
  }
  return copies_;
}

void Saver::save_beside_training(const Write& write) {
  const Stopwatch stalled;
  state_.weights.lead([&] {
    wait();
    if (!make_room()) return write(state_);
    copy_->copy_from(state_);
    writing_ = std::async(std::launch::async, write, std::cref(*copy_));
  });
  stalled_seconds_ += stalled.seconds();
}

void Saver::save_now(const Write& write) {
  state_.weights.lead([&] {
    wait();
    write(state_);
  });
}

void Saver::wait() {
  if (writing_.valid()) writing_.get();
}

void Saver::finish() {
  team_.lead([&] { wait(); });
}

void Saver::check() {
  const bool has_ended = writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  if (team_.largest(has_ended ? 1 : 0) > 0) finish();
}

void Saver::finish_after_error() {
  // Ranks that have failed together are all here, and must hear from rank 0 while it waits.
  if (team_.has_failed()) return finish();
  wait();
}

}  // namespace din
