// Messages for people, on standard error. This header keeps spdlog out of everything else.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace din {

enum class LogLevel { kInfo, kWarning, kError };

void log_line(LogLevel level, std::string_view text);

/// From now on only errors are logged.
void mute_log();
bool log_is_muted();

/// Mutes the log for as long as it exists.
class QuietLog {
 public:
  QuietLog();
  ~QuietLog();
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;

 private:
  bool was_muted_;
};

/// While one exists, what its thread would log is kept in it instead.
class LogCapture {
 public:
  LogCapture();
  ~LogCapture();
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

  std::vector<std::pair<LogLevel, std::string>> lines;

 private:
  LogCapture* outer_;
};

/// Within a catch block: the exit status that the exception calls for, and its message, which is empty for an Exit.
struct Failure {
  int status = 0;
  std::string message;
};
Failure current_failure();

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

/// "1.5 GiB".
std::string describe_bytes(std::size_t bytes);

/// A user's text in quotes, with control characters escaped, and cut short if it is long.
std::string quote(std::string_view text);

/// ` Did you mean "x"?` for the nearest of `known`, or a list of them all if none is near.
std::string suggest(std::string_view typed, const std::vector<std::string>& known, std::string_view prefix = "");

/// Returns how many letters must be added, removed or changed, whatever their case, to turn one text into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace din
