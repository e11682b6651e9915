#pragma once

#include <chrono>

#include "core/tensor.h"

namespace din {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }
  void restart() { began_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point began_ = Clock::now();
};

/// How far training has come, on standard error: a bar on a terminal, and otherwise a plain line now and then.
class Progress {
 public:
  struct State {
    Index epoch;
    Index step;
    double loss;
    double samples_per_second;
  };

  explicit Progress(Index total_steps);
  ~Progress() { clear(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(const State& state);
  /// Takes the bar away, so that a line can be logged.
  void clear();

 private:
  Index total_steps_;
  bool terminal_;
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_line_;
};

}  // namespace din
