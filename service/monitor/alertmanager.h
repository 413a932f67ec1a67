#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "service/client/url.h"
#include "service/engine/periodic.h"
#include "service/monitor/alerts.h"

namespace bloomgate::monitor {

/// Keeps a Prometheus Alertmanager told of the alerts, on a thread of its own. That program forgets
/// them in a restart and resolves those that it stops hearing of, so each is sent again and again:
/// while it fires, and for five minutes after it has resolved.
class Alertmanager {
 public:
  /// `base` is the URL without /api/v2/alerts; `instance` is the label that names this server.
  Alertmanager(client::Url base, std::string instance);

  /// Never waits for the receiver.
  void update(const Alert& alert, bool is_firing);
  [[nodiscard]] std::uint64_t failures() const { return failures_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Alert alert;
    std::optional<std::chrono::system_clock::time_point> resolved_at;
    Clock::time_point due;
    Clock::time_point forget_at = Clock::time_point::max();
  };

  void send_due(const std::stop_token& stop);
  /// As many as go into one request, which are then due again after the usual time.
  std::vector<Entry> take_due(Clock::time_point now);
  [[nodiscard]] std::string to_json(const std::vector<Entry>& entries) const;

  client::Url target_;
  std::string instance_;
  std::atomic<std::uint64_t> failures_{0};
  /// The sending thread's own. Empty while requests succeed.
  std::string failure_;

  std::mutex mutex_;
  /// By filter, then by the alert's name.
  std::map<std::pair<std::string, std::string>, Entry> entries_;

  engine::Periodic thread_;
};

}  // namespace bloomgate::monitor
