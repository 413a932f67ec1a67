#include "service/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "config/values.h"
#include "service/cli/arguments.h"
#include "service/cli/files.h"
#include "service/cli/terminal.h"

namespace bloomgate::cli {
namespace {

using namespace std::chrono_literals;

// There is one terminal, whoever writes to it.
std::mutex screen_mutex;
bool is_on_screen = false;

// The cursor returns to the margin, so that another program's output overwrites the line.
void draw(const std::string& line) {
  if (!std::exchange(is_on_screen, !line.empty()) && line.empty()) return;
  const std::string text = line + "\x1b[K\r";
  std::string_view rest = text;
  std::ignore = write_all(STDERR_FILENO, rest);
}

bool can_draw() {
  const auto type = find_variable("TERM");
  return ::isatty(STDERR_FILENO) == 1 && !(type && type->text == "dumb");
}

// A job in the background must not write over the prompt.
bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

std::size_t screen_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_time(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

Progress::Pause::Pause(int descriptor) {
  if (::isatty(descriptor) != 1) return;
  lock_ = std::unique_lock(screen_mutex);
  draw("");
}

Progress::Progress(std::string label, std::optional<std::uint64_t> total_bytes)
    : label_(std::move(label)), total_bytes_(total_bytes.value_or(0)) {
  if (label_.empty() || !can_draw()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { show_until(stop); });
}

void Progress::update(std::uint64_t bytes, std::uint64_t keys) {
  bytes_ = bytes;
  keys_ = keys;
}

void Progress::show_until(const std::stop_token& stop) const {
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any sleeper;
  std::unique_lock lock(screen_mutex);
  const auto is_over = [&] { return stop.stop_requested(); };
  for (auto pause = 500ms; !sleeper.wait_for(lock, stop, pause, is_over); pause = 200ms) {
    if (is_in_background()) continue;
    draw(line(std::chrono::steady_clock::now() - start).substr(0, screen_columns() - 1));
  }
  draw("");
}

std::string Progress::line(std::chrono::duration<double> elapsed) const {
  const std::uint64_t bytes = bytes_;
  const std::uint64_t keys = keys_;
  const auto rate = [&](std::uint64_t amount) {
    return static_cast<std::uint64_t>(static_cast<double>(amount) / elapsed.count());
  };
  std::string text = label_ + "  " + format_time(elapsed.count());
  if (keys > 0) {
    text += fmt::format("  {}  {}/s", format_count(keys, "key"), format_count(rate(keys)));
  } else if (bytes > 0) {
    text += fmt::format("  {}  {}/s", config::format_size(bytes), config::format_size(rate(bytes)));
  }
  if (bytes > 0 && total_bytes_ > 0) {
    const double done =
        std::min(1.0, static_cast<double>(bytes) / static_cast<double>(total_bytes_));
    text += fmt::format("  {}%  {} left", static_cast<int>(100 * done),
                        format_time(elapsed.count() * (1 - done) / done));
  }
  return text;
}

}  // namespace bloomgate::cli
