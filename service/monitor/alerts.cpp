#include "service/monitor/alerts.h"

#include <ranges>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

namespace bloomgate::monitor {
namespace {

// Near capacity is with a tenth of it left.
constexpr std::uint64_t kNearCapacityDivisor = 10;
constexpr std::chrono::seconds kResolveAfter{3};
// Longer than NATS takes to elect a leader.
constexpr std::chrono::seconds kMostLag{10};
// Catches what the engine's counters do not show, such as a step of its clock.
constexpr std::chrono::minutes kMaxScanInterval{1};

void test_filter(const engine::Engine& engine, engine::NamedFilter& named,
                 const engine::StatePtr& state, storage::Time now, std::vector<Alert>& found) {
  const auto raise = [&](const char* name, std::string detail) {
    found.push_back({name, state->name(), std::move(detail), {}});
  };
  if (!state->damage.empty()) {
    return raise(state->is_partitioned() ? "PartitionUnavailable" : "FilterDamaged", state->damage);
  }
  // Within its capacity a filter keeps its rate, but for the luck of a tiny one, which no operator
  // could do anything about.
  if (state->is_overfilled() && state->estimated_rate() > state->settings().fpr) {
    raise("FprAboveTarget", fmt::format("the false-positive rate is about {:.3g}; the target is {}",
                                        state->estimated_rate(), state->settings().fpr));
  }
  const std::uint64_t room = state->room(now);
  if (room > state->capacity() / kNearCapacityDivisor || engine.can_grow(named)) return;
  const std::string fill =
      fmt::format("it holds {} of {} keys and cannot grow", state->items(), state->capacity());
  raise("NearCapacity", fill);
  if (state->settings().when_full != config::WhenFull::kDegrade &&
      (room == 0 || named.has_refused || state->gathered.value_or(engine::Usage()).has_refused)) {
    raise("FilterFull", fill + ", so new keys are refused");
  }
}

void test_cluster(const engine::Cluster& cluster, std::vector<Alert>& found) {
  for (const engine::Cluster::Progress& log : cluster.progress()) {
    if (log.lag > kMostLag && log.trouble)
      found.push_back({"ReplicaLagging", {}, log.trouble->what(), {}});
    if (log.snapshot_has_failed) {
      found.push_back(
          {"StorageFailing",
           {},
           fmt::format("no snapshot of the log {} could be put into NATS, so it is not trimmed",
                       log.log),
           {}});
    }
  }
}

void test_storage(const engine::Engine& engine, std::vector<Alert>& found) {
  if (!engine.catalog_damage().empty()) {
    found.push_back({"FilterDamaged", {}, engine.catalog_damage(), {}});
  }
  if (std::string trouble = engine.store().status().trouble; !trouble.empty()) {
    found.push_back({"StorageFailing", {}, std::move(trouble), {}});
  }
}

}  // namespace

std::string Alert::to_json(const char* status) const {
  nlohmann::ordered_json json;
  json["name"] = name;
  if (!filter.empty()) json["filter"] = filter;
  if (status != nullptr) json["status"] = status;
  json["since"] =
      fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(since)));
  json["detail"] = detail;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

bool Alerts::begin_scan_if_due(Clock::time_point now) {
  Scan scan{now, engine_->get_activity_count(), engine_->memory().used()};
  scan.is_settled = last_scan_ && last_scan_->activity_count == scan.activity_count;
  // With less free memory, a filter may no longer be able to grow.
  if (scan.is_settled && last_scan_->is_settled && scan.used_bytes <= last_scan_->used_bytes &&
      now - last_scan_->time < kMaxScanInterval) {
    return false;
  }
  last_scan_ = scan;
  return true;
}

void Alerts::test_filters(Clock::time_point now, std::vector<Alert>& found,
                          engine::FirstFailure& failure) {
  const storage::Time engine_time = engine_->now();
  // Returns whether the filter has to be watched.
  const auto test = [&](engine::NamedFilter& filter) {
    const std::size_t alert_count = found.size();
    engine::StatePtr state;
    const bool has_succeeded = failure.try_run([&] {
      state = engine_->report(filter);
      test_filter(*engine_, filter, state, engine_time, found);
    });
    return !has_succeeded || found.size() > alert_count || state->is_partitioned();
  };
  if (begin_scan_if_due(now)) {
    watched_filter_ids_.clear();
    for (const engine::FilterPtr& filter : engine_->list()) {
      if (test(*filter)) watched_filter_ids_.push_back(filter->id());
    }
    return;
  }
  for (const std::uint64_t id : watched_filter_ids_) {
    if (const engine::FilterPtr filter = engine_->find_by_id(id)) test(*filter);
  }
}

void Alerts::evaluate(Clock::time_point now) {
  std::vector<Alert> conditions;
  engine::FirstFailure failure;
  if (const engine::Cluster* cluster = engine_->cluster()) {
    failure.try_run([&] { test_cluster(*cluster, conditions); });
  }
  if (engine_->is_ready()) {
    test_filters(now, conditions, failure);
    failure.try_run([&] { test_storage(*engine_, conditions); });
  }
  const std::scoped_lock lock(mutex_);
  for (Alert& alert : conditions) {
    const auto [entry, is_new] = firing_.try_emplace({alert.filter, alert.name});
    alert.since = is_new ? engine_->now() : entry->second.alert.since;
    entry->second = {std::move(alert), now};
    if (is_new) announce(entry->second.alert, true);
  }
  std::erase_if(firing_, [&](const auto& entry) {
    const bool is_over = now - entry.second.last_true >= kResolveAfter;
    if (is_over) announce(entry.second.alert, false);
    return is_over;
  });
  failure.rethrow_if_any();
}

void Alerts::announce(const Alert& alert, bool is_firing) const {
  const std::string where = alert.filter.empty() ? "" : " on filter " + config::quote(alert.filter);
  if (is_firing) {
    spdlog::warn("alert firing: {}{}: {}", alert.name, where, alert.detail);
  } else {
    spdlog::info("alert resolved: {}{}", alert.name, where);
  }
  listener_(alert, is_firing);
}

std::vector<Alert> Alerts::firing() const {
  std::vector<Alert> alerts;
  const std::scoped_lock lock(mutex_);
  for (const Firing& entry : std::views::values(firing_)) alerts.push_back(entry.alert);
  return alerts;
}

}  // namespace bloomgate::monitor
