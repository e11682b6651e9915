#include "core/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <numeric>

#include "core/errors.h"

namespace din {
namespace {

std::atomic<bool> muted = false;
constinit thread_local LogCapture* capture = nullptr;

spdlog::logger make_logger() {
  spdlog::logger logger("din", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%v");
  return logger;
}

}  // namespace

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t at = 1; at <= to.size(); ++at) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(to[at - 1]));
      const std::size_t best = std::min({diagonal + (same ? 0 : 1), costs[at] + 1, costs[at - 1] + 1});
      diagonal = std::exchange(costs[at], best);
    }
  }
  return costs.back();
}

void log_line(LogLevel level, std::string_view text) {
  static spdlog::logger logger = make_logger();
  if (muted && level != LogLevel::kError) return;
  if (capture != nullptr) {
    capture->lines.emplace_back(level, text);
    return;
  }
  if (level == LogLevel::kInfo) logger.info("{}", text);
  if (level == LogLevel::kWarning) logger.warn("warning: {}", text);
  if (level == LogLevel::kError) logger.error("error: {}", text);
}

void mute_log() { muted = true; }
bool log_is_muted() { return muted || capture != nullptr; }

LogCapture::LogCapture() : outer_(std::exchange(capture, this)) {}
LogCapture::~LogCapture() { capture = outer_; }

QuietLog::QuietLog() : was_muted_(muted.exchange(true)) {}
QuietLog::~QuietLog() { muted = was_muted_; }

Failure current_failure() {
  try {
    throw;
  } catch (const Exit& exit) {
    return {exit.status, ""};
  } catch (const InputError& error) {
    return {2, error.what()};
  } catch (const std::bad_alloc&) {
    return {1, "out of memory.\n  din_train --dry-run shows what a run needs."};
  } catch (const std::exception& error) {
    return {1, error.what()};
  }
}

std::string describe_bytes(std::size_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string suggest(std::string_view typed, const std::vector<std::string>& known, std::string_view prefix) {
  if (known.empty()) return "";
  const auto nearer = [&](auto& a, auto& b) { return edit_distance(typed, a) < edit_distance(typed, b); };
  const std::string& nearest = *std::min_element(known.begin(), known.end(), nearer);
  if (edit_distance(typed, nearest) <= std::max<std::size_t>(2, std::max(typed.size(), nearest.size()) / 2)) {
    return fmt::format(" Did you mean \"{}{}\"?", prefix, nearest);
  }
  return fmt::format(" The choices are: {}.", fmt::join(known, ", "));
}

}  // namespace din
