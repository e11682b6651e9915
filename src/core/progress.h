#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace din {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }
  void restart() { began_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point began_ = Clock::now();
};

/// How far some work has come, on standard error: redrawn in place on a terminal, and otherwise a line now and then.
class StatusLine {
 public:
  StatusLine();
  ~StatusLine() { clear(); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  /// On a terminal, a bar for the `share` that is done takes the place of `prefix`.
  void show(const std::string& text, std::optional<double> share = {}, const std::string& prefix = "");
  /// Takes it away, so that a line can be logged.
  void clear();

 private:
  bool terminal_;
  bool drawn_ = false;
  Stopwatch since_line_;
};

}  // namespace din
