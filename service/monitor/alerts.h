#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "service/engine/engine.h"
#include "service/engine/first_failure.h"

namespace bloomgate::monitor {

struct Alert {
  std::string name;
  /// Empty for an alert about the whole server.
  std::string filter;
  std::string detail;
  std::chrono::system_clock::time_point since;

  /// As in GET /v1/alerts, with a "status" if one is given.
  [[nodiscard]] std::string to_json(const char* status = nullptr) const;
};

/// The built-in alerts (docs/monitoring.md): each fires once, and resolves once it has stayed away.
class Alerts {
 public:
  using Clock = std::chrono::steady_clock;
  /// Hears of each alert as it fires and as it resolves. It must not block.
  using Listener = std::function<void(const Alert&, bool is_firing)>;

  Alerts(const engine::Engine& engine, Listener listener)
      : engine_(&engine), listener_(std::move(listener)) {}

  /// Tests all conditions. Call it about once a second, from one thread. While the engine is idle,
  /// it looks at the filters without an alert only once a minute.
  void evaluate(Clock::time_point now);
  [[nodiscard]] std::vector<Alert> firing() const;

 private:
  struct Firing {
    Alert alert;
    Clock::time_point last_true;
  };

  /// The engine's counters at a scan of all filters.
  struct Scan {
    Clock::time_point time;
    std::uint64_t activity_count = 0;
    std::uint64_t used_bytes = 0;
    /// The scan before it had the same `activity_count`, so the edits that this counts are applied.
    bool is_settled = false;
  };

  /// Whether any filter may have a new condition. If so, records a scan at `now`.
  bool begin_scan_if_due(Clock::time_point now);
  void test_filters(Clock::time_point now, std::vector<Alert>& found,
                    engine::FirstFailure& failure);
  void announce(const Alert& alert, bool is_firing) const;

  const engine::Engine* engine_;
  Listener listener_;
  std::optional<Scan> last_scan_;
  /// The filters whose conditions can change while the engine is idle.
  std::vector<std::uint64_t> watched_filter_ids_;
  mutable std::mutex mutex_;
  /// By filter, then by the alert's name.
  std::map<std::pair<std::string, std::string>, Firing> firing_;
};

}  // namespace bloomgate::monitor
