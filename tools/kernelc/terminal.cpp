// The progress line is drawn by a thread of its own, and wiped before anything else is printed.
#include "tools/kernelc/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <system_error>
#include <utility>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/stopwatch.hpp"

namespace kernelc::cli {
namespace {

constexpr std::chrono::milliseconds kQuietStart{500};
constexpr std::chrono::milliseconds kRedraw{200};

std::mutex screen;
size_t drawn_width = 0;

void put(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void wipe() {
  if (drawn_width != 0) put(fmt::format("\r{:{}}\r", "", drawn_width));
  drawn_width = 0;
}

// A line that wrapped could not be drawn over, so a long one loses its start.
void draw(std::string_view line) {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  if (size.ws_col != 0 && line.size() >= size.ws_col) line.remove_prefix(line.size() - size.ws_col + 1);
  wipe();
  put(line);
  drawn_width = line.size();
}

void paint(const std::stop_token& stop, const std::string& activity, const std::function<double()>& share_done) {
  const Stopwatch stopwatch;
  std::condition_variable_any stopped;
  std::unique_lock lock(screen);
  for (auto pause = kQuietStart; !stopped.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
       pause = kRedraw) {
    const std::string share = share_done ? fmt::format("{:.0f}%, ", 100 * share_done()) : "";
    draw(fmt::format("{}: {}{:.1f} s", activity, share, stopwatch.seconds()));
  }
  wipe();
}

}  // namespace

void tell(std::string_view label, std::string_view message) {
  const std::scoped_lock lock(screen);
  wipe();
  put(fmt::format("{}: {}\n", label, message));
}

void warn(const std::string& message) { tell("warning", message); }

void flush_standard_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw formats::Fault("cannot write to standard output: {}", std::strerror(errno));
  }
}

Progress::Progress(std::string activity, std::function<double()> share_done) {
  if (isatty(STDERR_FILENO) == 0) return;
  try {
    painter_ = std::jthread(paint, std::move(activity), std::move(share_done));
  } catch (const std::system_error& error) {
    static bool has_warned = false;
    if (!std::exchange(has_warned, true))
      warn(fmt::format("a thread can't be started ({}), so no progress is shown", error.what()));
  }
}

std::string duration_text(double seconds) {
  if (seconds == 0 || !std::isfinite(seconds)) return seconds == 0 ? "0" : "-";
  // What would round to 1000 takes the next unit.
  for (const auto& [unit, name] : {std::pair(1e-9, "ns"), std::pair(1e-6, "µs"), std::pair(1e-3, "ms")}) {
    if (seconds / unit < 999.5) return fmt::format("{:.3g} {}", seconds / unit, name);
  }
  return fmt::format("{:.3g} s", seconds);
}

}  // namespace kernelc::cli
