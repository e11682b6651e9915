#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "dist/watchdog.h"
#include "dist/wire.h"

namespace din {

/// The processes of a job, as their hosts see each other. All ranks make the same calls in the same order.
///
/// Every call feeds the watchdog. So whatever can take long without one belongs within together() or lead().
class Team {
 public:
  using Work = std::function<void()>;
  using Answer = std::function<std::string(const std::string& question)>;

  /// A process alone.
  Team() = default;
  /// The watchdog runs while `connect` does. `rank` is what the launcher says.
  Team(int rank, double timeout_seconds, const std::function<std::unique_ptr<Wire>()>& connect);

  int rank() const { return wire_ ? wire_->rank : 0; }
  int size() const { return wire_ ? wire_->ranks : 1; }
  bool leads() const { return rank() == 0; }

  void start(const Transfers& transfers);
  void finish();
  void exchange(const Transfers& transfers) {
    start(transfers);
    finish();
  }
  /// By rank.
  std::vector<std::string> all_gather(const std::string& own);
  /// Both are [ranks, n].
  std::vector<Index> all_to_all(const std::vector<Index>& outgoing);
  Index largest(Index own);
  /// From rank 0.
  void broadcast(std::span<std::byte> bytes);

  /// Each rank does `work`, which must not use the team, for as long as it takes. If any throws, all throw the lowest
  /// such rank's error.
  void together(const Work& work) { wait_for(work, {}); }
  /// The same where rank 0 alone works. Meanwhile the others `answer` what it asks.
  void lead(const Work& work, const Answer& answer = {}) { wait_for(leads() ? work : Work(), answer); }
  /// Within lead(): each rank's answer, its own too.
  std::vector<std::string> ask(const std::string& question);
  /// Whether one of those two has thrown, so that every rank is on its way out.
  bool has_failed() const { return has_failed_; }

  void guard(const std::shared_ptr<Link>& link);
  void close();

 private:
  void wait_for(const Work& work, const Answer& answer);
  /// Tells every rank's state to all and then, if rank 0's is a question, the answers to rank 0 in their place.
  std::vector<std::string> round(const std::string& state);
  std::vector<std::string> gather(const std::string& own, int receivers);

  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<Wire> wire_;
  std::mutex round_mutex_;
  Answer answer_;
  bool has_failed_ = false;
};

/// The collectives of a back end whose memory is the host's. Sums add in order of rank.
std::unique_ptr<Link> make_host_link(Team& team);

}  // namespace din
