#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "server/message.h"

namespace din {

/// A request that has been read whole, and the way back to its client.
struct Call {
  HttpRequest request;
  std::function<void(HttpAnswer)> reply;
};

/// Lets a few threads work on one kind of call, and has the other calls wait in a bounded queue.
///
/// It has no threads of its own. The thread that brings a call does the work if there is room, which saves waking
/// another, and then goes on with those that have queued up meanwhile.
class WorkQueue {
 public:
  /// It must reply to each call, and throw nothing.
  using Work = std::function<void(std::vector<Call>&)>;

  /// Waiting calls to one path, whose bodies together have at most `batch_bytes`, go to `work` together.
  WorkQueue(std::size_t workers, std::size_t most_waiting, std::size_t batch_bytes, Work work)
      : free_workers_(workers), most_waiting_(most_waiting), batch_bytes_(batch_bytes), work_(std::move(work)) {}

  void submit(Call call);

 private:
  std::mutex mutex_;
  std::size_t free_workers_;
  std::size_t most_waiting_;
  std::size_t batch_bytes_;
  Work work_;
  std::deque<Call> waiting_;
};

}  // namespace din
