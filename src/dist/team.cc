#include "dist/team.h"

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

// A rank's state starts with one of these or, once its work has ended, with the digit of an exit status.
constexpr char kBusy = '.';
constexpr char kAsking = '?';

class HostLink : public Link {
 public:
  explicit HostLink(Team& team) : team_(team) {}

  void exchange(const Transfers& transfers) override { team_.exchange(transfers); }
  void start_sum(std::span<float> values) override { start(values); }
  void start_sum(std::span<double> values) override { start(values); }
  void finish_sum() override { finish_(); }
  void abort() override {}

 private:
  /// Each rank adds up one share of the values, and hands it to all.
  template <class T>
  void start(std::span<T> values) {
    const auto share = [this, values](int rank) { return share_of(values, rank, team_.size()); };
    const std::span<T> own = share(team_.rank());
    received_.resize(team_.size() * own.size_bytes());
    auto* terms = reinterpret_cast<T*>(received_.data());  // [ranks, own]
    Transfers scattered;
    Transfers gathered;
    for (int peer = 0; peer < team_.size(); ++peer) {
      scattered.push_back(Transfer::to(peer, share(peer).data(), share(peer).size_bytes()));
      scattered.push_back(Transfer::from(peer, terms + peer * own.size(), own.size_bytes()));
      gathered.push_back(Transfer::to(peer, terms, own.size_bytes()));
      gathered.push_back(Transfer::from(peer, share(peer).data(), share(peer).size_bytes()));
    }
    team_.start(scattered);
    finish_ = [this, terms, count = own.size(), gathered] {
      team_.finish();
      for (int peer = 1; peer < team_.size(); ++peer)
        std::transform(terms, terms + count, terms + peer * count, terms, std::plus());
      team_.exchange(gathered);
    };
  }

  Team& team_;
  std::vector<std::byte> received_;
  std::function<void()> finish_;
};

}  // namespace

Team::Team(int rank, double timeout_seconds, const std::function<std::unique_ptr<Wire>()>& connect)
    : watchdog_(std::make_unique<Watchdog>(rank, timeout_seconds)), wire_(connect()) {}

void Team::start(const Transfers& transfers) try {
  Transfers remote;
  std::copy_if(transfers.begin(), transfers.end(), std::back_inserter(remote),
               [&](const Transfer& transfer) { return transfer.peer != rank() && transfer.bytes > 0; });
  if (wire_) wire_->start(remote);
  for_own_transfers(transfers, rank(), std::memcpy);
} catch (const RunError& error) {
  watchdog_->end_job(error.what());
}

void Team::finish() try {
  if (!wire_) return;
  wire_->finish();
  watchdog_->feed();
} catch (const RunError& error) {
  watchdog_->end_job(error.what());
}

std::vector<Index> Team::all_to_all(const std::vector<Index>& outgoing) {
  const std::size_t count = outgoing.size() / size();
  std::vector<Index> incoming(outgoing.size());
  Transfers transfers;
  for (int peer = 0; peer < size(); ++peer) {
    transfers.push_back(Transfer::to(peer, &outgoing[peer * count], count * sizeof(Index)));
    transfers.push_back(Transfer::from(peer, &incoming[peer * count], count * sizeof(Index)));
  }
  exchange(transfers);
  return incoming;
}

Index Team::largest(Index own) {
  if (!wire_) return own;
  const std::vector<Index> all = all_to_all(std::vector<Index>(size(), own));
  return *std::max_element(all.begin(), all.end());
}

std::vector<std::string> Team::gather(const std::string& own, int receivers) {
  const std::vector<Index> sizes = all_to_all(std::vector<Index>(size(), std::ssize(own)));
  std::vector<std::string> all(size());
  Transfers transfers;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer < receivers) transfers.push_back(Transfer::to(peer, own.data(), own.size()));
    if (rank() >= receivers) continue;
    all[peer].resize(sizes[peer]);
    transfers.push_back(Transfer::from(peer, all[peer].data(), all[peer].size()));
  }
  exchange(transfers);
  return all;
}

std::vector<std::string> Team::all_gather(const std::string& own) { return gather(own, size()); }

void Team::broadcast(std::span<std::byte> bytes) {
  Transfers transfers;
  for (int peer = 1; leads() && peer < size(); ++peer)
    transfers.push_back(Transfer::to(peer, bytes.data(), bytes.size()));
  if (!leads()) transfers.push_back(Transfer::from(0, bytes.data(), bytes.size()));
  exchange(transfers);
}

std::vector<std::string> Team::round(const std::string& state) {
  const std::scoped_lock lock(round_mutex_);
  std::vector<std::string> states = all_gather(state);
  if (states[0][0] != kAsking) return states;
  std::vector<std::string> answers;
  try {
    answers = gather(answer_(states[0].substr(1)), 1);
  } catch (const std::exception& error) {
    if (!wire_) throw;
    watchdog_->end_job(error.what());  // the others are in the middle of a gather
  }
  return leads() ? answers : states;
}

std::vector<std::string> Team::ask(const std::string& question) { return round(kAsking + question); }

void Team::wait_for(const Work& work, const Answer& answer) {
  answer_ = answer;
  if (!wire_) return work();
  Failure failure;
  if (work) {
    const std::jthread heartbeat = start_ticking([this] { round({kBusy}); });
    try {
      work();
    } catch (...) {
      failure = current_failure();
    }
  }
  const auto is_busy = [](const std::string& state) { return state[0] == kBusy || state[0] == kAsking; };
  std::vector<std::string> states;
  do {
    states = round(fmt::format("{}{}", failure.status, failure.message));
  } while (std::any_of(states.begin(), states.end(), is_busy));
  for (int other = 0; other < size(); ++other) {
    if (states[other] == "0") continue;
    has_failed_ = true;
    const std::string message = (other > 0 ? fmt::format("rank {}: ", other) : "") + states[other].substr(1);
    if (states[other][0] == '2') throw InputError(message);
    throw RunError(message);
  }
}

void Team::guard(const std::shared_ptr<Link>& link) {
  if (watchdog_) watchdog_->guard(link);
}

void Team::close() {
  largest(0);  // a launcher ends all ranks when the first fails, so rank 0 must have had its say
  if (wire_) wire_->close();
}

std::unique_ptr<Link> make_host_link(Team& team) { return std::make_unique<HostLink>(team); }

}  // namespace din
