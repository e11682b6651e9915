#include "server/http/work_queue.h"

#include "core/log.h"

namespace din {

void WorkQueue::submit(Call call) {
  std::unique_lock lock(mutex_);
  if (free_workers_ == 0 && waiting_.size() >= most_waiting_) {
    lock.unlock();
    return call.reply(error_answer(
        429, fmt::format("the server is busy, with {} requests waiting.\n  Try again later.", most_waiting_)));
  }
  waiting_.push_back(std::move(call));
  if (free_workers_ == 0) return;
  --free_workers_;
  while (!waiting_.empty()) {
    std::vector<Call> batch;
    std::size_t bytes = 0;
    do {
      bytes += batch.emplace_back(std::move(waiting_.front())).request.body.size() + 1;
      waiting_.pop_front();
    } while (!waiting_.empty() && waiting_.front().request.path == batch[0].request.path &&
             bytes + waiting_.front().request.body.size() <= batch_bytes_);
    lock.unlock();
    work_(batch);
    batch.clear();
    lock.lock();
  }
  ++free_workers_;
}

}  // namespace din
