#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "service/engine/engine.h"
#include "service/monitor/alertmanager.h"
#include "service/monitor/alerts.h"
#include "service/monitor/webhook.h"

namespace bloomgate::monitor {

/// What a scrape looks at, besides the counters.
struct MetricSources {
  const engine::Engine* engine = nullptr;
  const Alerts* alerts = nullptr;
  /// May be null.
  const Webhook* webhook = nullptr;
  const std::atomic<std::uint64_t>* connections = nullptr;
  const engine::Budget* buffers = nullptr;
  /// May be null.
  const Alertmanager* alertmanager = nullptr;
};

/// All metrics (docs/monitoring.md), in Prometheus's text format.
std::string render_metrics(const MetricSources& sources);

}  // namespace bloomgate::monitor
