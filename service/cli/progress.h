#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace bloomgate::cli {

/// A line on standard error, if that is a terminal, that shows how far long work has come and how
/// fast. It appears after half a second and is erased at the end.
class Progress {
 public:
  /// Keeps the line out of the way of what is written to `descriptor` meanwhile.
  class Pause {
   public:
    explicit Pause(int descriptor);

   private:
    std::unique_lock<std::mutex> lock_;
  };

  /// Nothing is shown for an empty `label`.
  explicit Progress(std::string label, std::optional<std::uint64_t> total_bytes = {});

  /// Both are totals so far. The line counts keys once there are any, and else bytes.
  void update(std::uint64_t bytes, std::uint64_t keys = 0);

 private:
  void show_until(const std::stop_token& stop) const;
  [[nodiscard]] std::string line(std::chrono::duration<double> elapsed) const;

  std::string label_;
  std::uint64_t total_bytes_;
  std::atomic<std::uint64_t> bytes_{0};
  std::atomic<std::uint64_t> keys_{0};
  std::jthread thread_;
};

}  // namespace bloomgate::cli
