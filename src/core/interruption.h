#pragma once

#include <csignal>
#include <functional>
#include <utility>

#include "core/errors.h"
#include "core/progress.h"

namespace din {

/// For a host program that keeps the signals to itself, as Python does. While one exists, long work on its thread asks
/// now and then whether to stop.
class Interruption {
 public:
  explicit Interruption(std::function<bool()> is_wanted)
      : is_wanted_(std::move(is_wanted)), outer_(std::exchange(latest(), this)) {}
  ~Interruption() { latest() = outer_; }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static Interruption* current() { return latest(); }

  /// Throws Exit, as for Ctrl-C.
  static void check() {
    if (latest() != nullptr && !latest()->waits_for_checkpoint && latest()->asked()) throw Exit{128 + SIGINT};
  }

  bool asked() {
    if (asked_ || since_question_.seconds() < 0.05) return asked_;
    asked_ = is_wanted_();
    since_question_.restart();
    return asked_;
  }

  bool waits_for_checkpoint = false;

 private:
  static Interruption*& latest() {
    static constinit thread_local Interruption* interruption = nullptr;
    return interruption;
  }

  std::function<bool()> is_wanted_;
  Interruption* outer_;
  Stopwatch since_question_;
  bool asked_ = false;
};

}  // namespace din
