#include "service/monitor/metrics.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "service/monitor/counters.h"

namespace bloomgate::monitor {
namespace {

using engine::FilterState;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

constexpr std::size_t kMostFiltersWithSeries = 1000;

// Adds series to the family that was started last.
class Families {
 public:
  Families& gauge(const char* name, const char* help) {
    return start(name, help, MetricType::Gauge);
  }
  Families& counter(const char* name, const char* help) {
    return start(name, help, MetricType::Counter);
  }
  Families& start(const char* name, const char* help, MetricType type) {
    all.push_back({std::string("bloomgate_") + name, help, type, {}});
    return *this;
  }

  template <typename Number>
  Families& add(Number value, Labels labels = {}) {
    prometheus::ClientMetric& metric = series(std::move(labels));
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
    return *this;
  }
  prometheus::ClientMetric& series(Labels labels) {
    prometheus::ClientMetric& metric = all.back().metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::vector<prometheus::MetricFamily> all;
};

void collect_requests(Families& out) {
  const Counters<std::uint64_t> sums = sum_counters();
  const auto& added = sums.keys[static_cast<std::size_t>(Operation::kAdd)];
  out.counter("keys_added_total", "Keys in accepted adds.")
      .add(added[1], {{"result", "new"}})
      .add(added[0], {{"result", "seen"}});
  const auto& checked = sums.keys[static_cast<std::size_t>(Operation::kCheck)];
  out.counter("keys_checked_total", "Keys in checks.")
      .add(checked[1], {{"result", "present"}})
      .add(checked[0], {{"result", "absent"}});
  const auto& removed = sums.keys[static_cast<std::size_t>(Operation::kRemove)];
  out.counter("keys_removed_total", "Keys in accepted removes.")
      .add(removed[1], {{"result", "removed"}})
      .add(removed[0], {{"result", "absent"}});

  out.counter("errors_total", "Refused requests.");
  for (std::size_t code = 0; code < sums.errors.size(); ++code) {
    out.add(sums.errors[code], {{"code", std::string(engine::kCodeNames[code])}});
  }

  out.start("request_duration_seconds", "From a request's last byte until its reply may be sent.",
            MetricType::Histogram);
  constexpr std::array<const char*, kOperations> kNames = {"add", "check", "remove", "other"};
  for (std::size_t operation = 0; operation < kOperations; ++operation) {
    const auto& latency = sums.latency[operation];
    auto& histogram = out.series({{"operation", kNames[operation]}}).histogram;
    histogram.sample_sum = static_cast<double>(latency.nanoseconds) / 1e9;
    for (std::size_t bucket = 0; bucket < latency.buckets.size(); ++bucket) {
      histogram.sample_count += latency.buckets[bucket];
      histogram.bucket.push_back(
          {histogram.sample_count, bucket < kLatencyBounds.size()
                                       ? static_cast<double>(kLatencyBounds[bucket]) / 1e6
                                       : std::numeric_limits<double>::infinity()});
    }
  }
}

struct Pinned {
  engine::NamedFilter* filter;
  engine::StatePtr state;
};

// Those with an alert first, then the largest.
std::vector<Pinned> filters_with_series(const engine::Engine& engine,
                                        const std::vector<engine::FilterPtr>& filters,
                                        const std::vector<Alert>& alerts) {
  std::set<std::string_view> alerting;
  for (const Alert& alert : alerts) alerting.insert(alert.filter);
  using Rank = std::tuple<bool, std::uint64_t, std::uint64_t>;
  std::vector<std::pair<Rank, Pinned>> ranked;
  for (const engine::FilterPtr& filter : filters) {
    const engine::StatePtr state = engine.report(*filter);
    // The ID settles ties, so that the choice is the same from one scrape to the next.
    ranked.emplace_back(Rank(alerting.contains(state->name()), state->bytes(), ~filter->id()),
                        Pinned{filter.get(), state});
  }
  const auto count = static_cast<std::ptrdiff_t>(std::min(ranked.size(), kMostFiltersWithSeries));
  std::ranges::partial_sort(ranked, ranked.begin() + count, std::greater(),
                            &std::pair<Rank, Pinned>::first);
  ranked.erase(ranked.begin() + count, ranked.end());
  std::vector<Pinned> chosen;
  chosen.reserve(ranked.size());
  for (auto& [rank, pinned] : ranked) chosen.push_back(std::move(pinned));
  return chosen;
}

void collect_filters(const engine::Engine& engine, const std::vector<Alert>& alerts,
                     Families& out) {
  const std::vector<engine::FilterPtr> filters = engine.list();
  out.gauge("filters", "Number of filters.").add(filters.size());

  const std::vector<Pinned> chosen = filters_with_series(engine, filters, alerts);
  const auto each = [&](const char* name, const char* help, auto measure) {
    out.gauge(name, help);
    for (const auto& [filter, state] : chosen) {
      if (state->damage.empty()) out.add(measure(*state), {{"filter", state->name()}});
    }
  };
  each("filter_items", "Keys stored.", [](const FilterState& s) { return s.items(); });
  each("filter_capacity_items", "Current capacity, with growth.",
       [](const FilterState& s) { return s.capacity(); });
  each("filter_estimated_fpr_ratio", "Estimated false-positive rate.",
       [](const FilterState& s) { return s.estimated_rate(); });
  each("filter_target_fpr_ratio", "Target false-positive rate.",
       [](const FilterState& s) { return s.settings().fpr; });
  each("filter_memory_bytes", "Size of the bit arrays.",
       [](const FilterState& s) { return s.bytes(); });
  out.gauge("filter_can_grow", "1 if the filter would grow when full.");
  for (const auto& [filter, state] : chosen) {
    if (state->damage.empty()) out.add(engine.can_grow(*filter), {{"filter", state->name()}});
  }

  std::set<std::string_view> names{""};
  for (const auto& [filter, state] : chosen) names.insert(state->name());
  out.gauge("alert_firing", "1 for each built-in alert that fires.");
  for (const Alert& alert : alerts) {
    if (names.contains(alert.filter)) out.add(1, {{"alert", alert.name}, {"filter", alert.filter}});
  }
}

void collect_store(const engine::StoreStatus& status, Families& out) {
  const std::chrono::duration<double> age = std::chrono::steady_clock::now() - status.last_round;
  out.gauge("snapshot_age_seconds", "Time since the last round of snapshots, or since the start.")
      .add(age.count());
  out.gauge("snapshot_duration_seconds", "Length of the last round of snapshots.")
      .add(status.last_round_duration.count());
  out.counter("snapshots_total", "Snapshot files written.").add(status.snapshots);
  out.counter("snapshot_failures_total", "Rounds of snapshots that failed.")
      .add(status.failed_rounds);
  out.gauge("log_bytes", "Size of the log on disk.").add(status.log_bytes);
}

// Returns whether the node is in step.
bool collect_cluster(const engine::Cluster& cluster, Families& out) {
  const std::vector<engine::Cluster::Progress> logs = cluster.progress();
  out.gauge("cluster_lag_seconds", "Time since this node was last known to be in step.");
  for (const auto& log : logs) out.add(log.lag.count(), {{"log", log.log}});
  out.gauge("cluster_applied_sequence", "The last message of the log that this node has applied.");
  for (const auto& log : logs) out.add(log.applied, {{"log", log.log}});
  return std::ranges::none_of(logs, [](const auto& log) { return log.trouble.has_value(); });
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(const MetricSources& sources) : sources_(sources) {}

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
    const engine::Engine& engine = *sources_.engine;
    const bool is_ready = engine.is_ready();
    Families out;
    out.gauge("build_info", "Always 1.").add(1, {{"version", BLOOMGATE_VERSION}});
    const std::vector<engine::Copies::Status> copies = engine.copies().statuses();
    const bool is_in_step = engine.cluster() == nullptr || collect_cluster(*engine.cluster(), out);
    out.gauge("ready",
              "1 while the filters are loaded, fresh if followed, and in step with a cluster.")
        .add(is_ready && is_in_step &&
             std::ranges::all_of(copies, &engine::Copies::Status::is_fresh));
    out.gauge("filter_follow_age_seconds",
              "Time since the last successful poll began, or since the start.");
    for (const auto& copy : copies) out.add(copy.age.count(), {{"filter", std::string(copy.name)}});
    out.gauge("memory_used_bytes", "Memory of all filters.").add(engine.memory().used());
    out.gauge("memory_budget_bytes", "Budget for all filters.").add(engine.memory().limit());
    out.gauge("connections", "Open connections.").add(sources_.connections->load());
    out.gauge("buffered_bytes", "Memory of large requests and replies.")
        .add(sources_.buffers->used());
    out.counter("alert_webhook_failures_total", "Failed deliveries to the alert webhook.")
        .add(sources_.webhook != nullptr ? sources_.webhook->failures() : 0);
    out.counter("alertmanager_failures_total", "Failed requests to the Alertmanager.")
        .add(sources_.alertmanager != nullptr ? sources_.alertmanager->failures() : 0);
    collect_requests(out);
    if (is_ready) {
      collect_filters(engine, sources_.alerts->firing(), out);
      const storage::Time now = engine.now();
      out.gauge("oldest_receipt_age_seconds",
                "Age of the oldest answers kept for idempotent retries.")
          .add(std::chrono::duration<double>(now - engine.store().receipts().oldest().value_or(now))
                   .count());
      out.gauge("idempotency_memory_bytes", "Memory of the results kept for idempotent retries.")
          .add(engine.store().receipts().get_memory_bytes());
      out.gauge("idempotency_disk_bytes", "Size of those results in the data directory.")
          .add(engine.store().receipts().get_disk_bytes());
      collect_store(engine.store().status(), out);
    }
    return std::move(out.all);
  }

 private:
  MetricSources sources_;
};

}  // namespace

std::string render_metrics(const MetricSources& sources) {
  return prometheus::TextSerializer().Serialize(Collector(sources).Collect());
}

}  // namespace bloomgate::monitor
