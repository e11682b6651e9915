#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "core/interruption.h"

namespace din {

/// While one exists, SIGTERM, SIGINT and SIGUSR1 are noted and end nothing. An Interruption takes their place.
/// mpirun passes SIGUSR1 on at once, and does not kill its ranks after it as it does after the other two.
class StopSignals {
 public:
  StopSignals() {
    if (host_ != nullptr) {
      host_->waits_for_checkpoint = true;
      return;
    }
    latest() = 0;
    struct sigaction note {};
    note.sa_handler = [](int signal) { latest() = signal; };
    note.sa_flags = SA_RESTART;
    for (std::size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &note, &earlier_[at]);
  }
  ~StopSignals() {
    if (host_ != nullptr) return;
    for (std::size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &earlier_[at], nullptr);
    latest() = 0;
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// The signal's number, or 0.
  static int received() {
    if (Interruption* host = Interruption::current()) return host->asked() ? SIGINT : 0;
    return latest();
  }

 private:
  static constexpr std::array kSignals{SIGTERM, SIGINT, SIGUSR1};

  static std::atomic<int>& latest() {
    static constinit std::atomic<int> signal = 0;
    return signal;
  }

  Interruption* host_ = Interruption::current();
  std::array<struct sigaction, kSignals.size()> earlier_{};
};

}  // namespace din
