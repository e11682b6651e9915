#include "train/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "core/log.h"

namespace din {
namespace {

constexpr double kSecondsBetweenLines = 10;

bool draws_bars() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Index terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(Index total_steps) : total_steps_(total_steps), terminal_(draws_bars()) {}

void Progress::show(const State& state) {
  const double share = static_cast<double>(state.step) / static_cast<double>(total_steps_);
  const auto left = static_cast<Index>(since_start_.seconds() * (1 - share) / share);
  const std::string text =
      fmt::format("{:3.0f}%  epoch {}  loss {:.4f}  {:.0f} samples/s  {}:{:02}:{:02} left", 100 * share, state.epoch,
                  state.loss, state.samples_per_second, left / 3600, left / 60 % 60, left % 60);
  if (terminal_) {
    const Index columns = terminal_columns() - 1;
    const Index width = std::clamp<Index>(columns - 64, 4, 30);
    const std::string filled(static_cast<std::size_t>(share * static_cast<double>(width)), '#');
    fmt::print(stderr, "\r{:.{}}\033[K", fmt::format("[{:.<{}}] {}", filled, width, text), columns);
    drawn_ = true;
  } else if (since_line_.seconds() >= kSecondsBetweenLines) {
    log_info("step {} of {}: {}", state.step, total_steps_, text);
    since_line_.restart();
  }
}

void Progress::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace din
