#include "service/engine/expirer.h"

#include <algorithm>
#include <functional>

#include "service/engine/first_failure.h"

namespace bloomgate::engine {
namespace {

using namespace std::chrono_literals;
using storage::Time;

constexpr auto kMinScanInterval = 1s;
// A full disk or an unreachable cluster fails every filter, so one run does not try them all.
constexpr std::size_t kMaxFailuresPerRun = 4;

Time get_ttl_end(const FilterState& state) {
  return state.description.expires_at.value_or(Time::max());
}

storage::Change plan_advance(const FilterState& state, std::uint64_t free_memory,
                             bool is_replicated) {
  const Time closes_at = state.window()->get_closing_time(state.filter);
  const filter::Filter live = state.filter.without_oldest(state.filter.expired_layers(closes_at));
  // Without layers, the window follows the clock again. In a cluster, another node's add could
  // reach the open layer before this change does, and would be lost.
  if (live.items() == 0 && !is_replicated) {
    return {.expired_layers = static_cast<std::uint32_t>(state.filter.layers().size())};
  }
  const AddPlan plan = plan_next_generation(state, free_memory, closes_at);
  return {.expired_layers = plan.expired_layers, .new_layers = {plan.new_layer.value()}};
}

}  // namespace

FilterPtr find_filter_by_id(const Catalog& catalog, std::uint64_t id) {
  const std::vector<FilterPtr> found = catalog.list_by_id(id, 1);
  return !found.empty() && found.front()->id() == id ? found.front() : nullptr;
}

Time Expirer::run(const Target& target, std::size_t max_filters) {
  const std::scoped_lock lock(mutex_);
  const Time now = applier_->clock();
  if (now < last_run_time_) {
    // The clock has stepped back, so the recorded times are void.
    last_scan_time_.reset();
    future_generations_.clear();
    failure_times_.clear();
  }
  last_run_time_ = now;
  if (now >= get_next_scan_time()) scan_catalog(now);

  FirstFailure failure;
  std::vector<FilterPtr> failed_filters;
  for (; max_filters > 0 && failed_filters.size() < kMaxFailuresPerRun; --max_filters) {
    if (deadlines_.empty() || deadlines_.front().time > now) break;
    std::ranges::pop_heap(deadlines_, std::greater(), &Deadline::time);
    const FilterPtr filter = find_filter_by_id(applier_->catalog, deadlines_.back().filter_id);
    deadlines_.pop_back();
    if (filter && !failure.try_run([&] { expire_filter(target, filter, now); })) {
      failed_filters.push_back(filter);
    }
  }
  for (const FilterPtr& filter : failed_filters) {
    failure_times_[filter->id()] = now;
    schedule_filter(*filter, now);
  }
  failure.rethrow_if_any();
  return std::min(get_next_scan_time(), deadlines_.empty() ? Time::max() : deadlines_.front().time);
}

void Expirer::invalidate_deadlines() {
  const std::scoped_lock lock(mutex_);
  last_scan_time_.reset();
}

Time Expirer::get_next_scan_time() const {
  if (!last_scan_time_) return Time::min();
  if (get_external_version() != scanned_version_) return *last_scan_time_ + kMinScanInterval;
  return *last_scan_time_ + kMaxScanInterval;
}

void Expirer::scan_catalog(Time now) {
  // If this throws, the next run scans again.
  last_scan_time_.reset();
  {
    // A creation raises the version before its filter is in the catalog, under this mutex.
    const std::scoped_lock names(applier_->names_mutex);
    scanned_version_ = get_external_version();
  }
  const auto is_deleted = [this](const auto& entry) {
    return !find_filter_by_id(applier_->catalog, entry.first);
  };
  std::erase_if(future_generations_, is_deleted);
  std::erase_if(failure_times_, is_deleted);
  deadlines_.clear();
  for (const FilterPtr& filter : applier_->catalog.list()) schedule_filter(*filter, now);
  last_scan_time_ = now;
}

void Expirer::schedule_filter(const NamedFilter& filter, Time now) {
  const StatePtr state = filter.pin();
  Time time = get_ttl_end(*state);
  if (state->window() && !state->filter.layers().empty()) {
    time = std::min({time, state->filter.layers().front()->shape().expires_at,
                     track_future_generation(filter.id(), *state, now)});
  }
  if (time == Time::max()) return;
  if (const auto failed = failure_times_.find(filter.id()); failed != failure_times_.end()) {
    time = std::max(time, failed->second);
  }
  deadlines_.push_back({time, filter.id()});
  std::ranges::push_heap(deadlines_, std::greater(), &Deadline::time);
}

Time Expirer::track_future_generation(std::uint64_t id, const FilterState& state, Time now) {
  const std::optional<filter::Window> window = state.window();
  const auto is_ahead_of = [&](Time time) {
    return window && window->is_ahead_of(state.filter, time);
  };
  // The generation may have started after `now` was read.
  if (is_ahead_of(now)) now = applier_->clock();
  if (!is_ahead_of(now)) {
    future_generations_.erase(id);
    return Time::max();
  }
  const Time closes_at = window->get_closing_time(state.filter);
  FutureGeneration& generation = future_generations_[id];
  // One tick more, since `now` is rounded down.
  if (generation.closes_at != closes_at) generation = {closes_at, now + window->quarter() + 1ms};
  return generation.advance_at;
}

void Expirer::expire_filter(const Target& target, const FilterPtr& filter, Time now) {
  // Outlives the gate, so that no add waits while the layers' memory is given back.
  const StatePtr before = filter->pin();
  const Decision done = target.log.decide([&](Decision& decision) {
    if (get_ttl_end(*filter->pin()) <= now) {
      decision.names = std::unique_lock(applier_->names_mutex);
    }
    decision.aim_at(filter);
    if (filter->is_deleted()) return;
    if (decision.names && get_ttl_end(*filter->state()) <= now) {
      decision.change = {.deletes_filter = true};
    } else {
      decision.change = plan_expiry(*filter, target.is_replicated, now);
    }
  });
  failure_times_.erase(filter->id());
  if (done.change) ++change_count_;
  if (find_filter_by_id(applier_->catalog, filter->id())) schedule_filter(*filter, now);
}

std::optional<storage::Change> Expirer::plan_expiry(const NamedFilter& filter, bool is_replicated,
                                                    Time now) {
  const FilterState& state = *filter.state();
  if (track_future_generation(filter.id(), state, now) <= now) {
    return plan_advance(state, applier_->budget.available(), is_replicated);
  }
  const auto expired_count = static_cast<std::uint32_t>(state.filter.expired_layers(now));
  if (expired_count == 0) return std::nullopt;
  return storage::Change{.expired_layers = expired_count};
}

}  // namespace bloomgate::engine
