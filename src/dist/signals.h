#pragma once

#include <atomic>
#include <csignal>

#include "core/interruption.h"

namespace din {

/// While one exists, SIGTERM and SIGINT are noted and end nothing. An Interruption takes their place.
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
    sigaction(SIGTERM, &note, &on_term_);
    sigaction(SIGINT, &note, &on_interrupt_);
  }
  ~StopSignals() {
    if (host_ != nullptr) return;
    sigaction(SIGTERM, &on_term_, nullptr);
    sigaction(SIGINT, &on_interrupt_, nullptr);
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
  static std::atomic<int>& latest() {
    static constinit std::atomic<int> signal = 0;
    return signal;
  }

  Interruption* host_ = Interruption::current();
  struct sigaction on_term_ {};
  struct sigaction on_interrupt_ {};
};

}  // namespace din
