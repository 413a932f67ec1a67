#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include "service/client/url.h"
#include "service/engine/periodic.h"

namespace bloomgate::monitor {

/// Delivers JSON events in order, with retries, on a thread of its own.
class Webhook {
 public:
  explicit Webhook(client::Url target);

  /// Never waits for the receiver.
  void send(std::string event);
  [[nodiscard]] std::uint64_t failures() const { return failures_; }

 private:
  void deliver_waiting(const std::stop_token& stop);
  bool take_next();

  client::Url target_;
  std::atomic<std::uint64_t> failures_{0};

  std::mutex mutex_;
  std::deque<std::string> waiting_;

  // The delivering thread's own.
  std::optional<std::string> current_;
  int attempts_ = 0;
  std::chrono::steady_clock::time_point next_attempt_;

  engine::Periodic thread_;
};

}  // namespace bloomgate::monitor
