#include "core/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/log.h"

namespace din {
namespace {

constexpr double kSecondsBetweenLines = 10;

bool draws_bars() {
  const char* kind = std::getenv("TERM");
  return !log_is_muted() && isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

StatusLine::StatusLine() : terminal_(draws_bars()) {}

void StatusLine::show(const std::string& text, std::optional<double> share, const std::string& prefix) {
  if (terminal_) {
    const int columns = terminal_columns() - 1;
    const int width = std::clamp(columns - 64, 4, 30);
    const std::string filled(static_cast<std::size_t>(share.value_or(0) * width), '#');
    fmt::print(stderr, "\r{:.{}}\033[K", share ? fmt::format("[{:.<{}}] {}", filled, width, text) : text, columns);
    drawn_ = true;
  } else if (since_line_.seconds() >= kSecondsBetweenLines) {
    log_info("{}{}", prefix, text);
    since_line_.restart();
  }
}

void StatusLine::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace din
