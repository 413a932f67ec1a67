#include "service/monitor/alertmanager.h"

#include <algorithm>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "service/monitor/post.h"

namespace bloomgate::monitor {
namespace {

using namespace std::chrono_literals;

constexpr auto kResendPeriod = 10s;
constexpr auto kKeepResolved = 5min;
constexpr std::size_t kMostPerRequest = 1000;

client::Url alerts_url(client::Url base) {
  const std::size_t query = std::min(base.target.find('?'), base.target.size());
  std::string path = base.target.substr(0, query);
  path.erase(path.find_last_not_of('/') + 1);
  base.target = path + "/api/v2/alerts" + base.target.substr(query);
  return base;
}

std::string rfc3339(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

const char* severity_of(const Alert& alert) {
  return alert.name == "NearCapacity" ? "warning" : "critical";
}

}  // namespace

Alertmanager::Alertmanager(client::Url base, std::string instance)
    : target_(alerts_url(std::move(base))),
      instance_(std::move(instance)),
      thread_("alertmanager", 500ms, [this](const std::stop_token& stop) { send_due(stop); }) {}

void Alertmanager::update(const Alert& alert, bool is_firing) {
  Entry entry{.alert = alert, .due = Clock::now()};
  if (!is_firing) {
    // An end before the start is refused, and the clock may have been set back.
    entry.resolved_at =
        std::max<std::chrono::system_clock::time_point>(alert.since, engine::get_process_time());
    entry.forget_at = entry.due + kKeepResolved;
  }
  {
    const std::scoped_lock lock(mutex_);
    entries_[{alert.filter, alert.name}] = std::move(entry);
  }
  thread_.wake();
}

std::vector<Alertmanager::Entry> Alertmanager::take_due(Clock::time_point now) {
  std::vector<Entry> due;
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& pair) { return pair.second.forget_at <= now; });
  for (auto& [key, entry] : entries_) {
    if (entry.due > now) continue;
    entry.due = now + kResendPeriod;
    due.push_back(entry);
    if (due.size() == kMostPerRequest) break;
  }
  return due;
}

// A firing alert has no endsAt. The receiver then keeps it for its resolve_timeout, by its own
// clock, which need not agree with this one.
std::string Alertmanager::to_json(const std::vector<Entry>& entries) const {
  nlohmann::json list = nlohmann::json::array();
  for (const Entry& entry : entries) {
    nlohmann::json& json = list.emplace_back();
    json["labels"] = {{"alertname", entry.alert.name},
                      {"instance", instance_},
                      {"severity", severity_of(entry.alert)}};
    if (!entry.alert.filter.empty()) json["labels"]["filter"] = entry.alert.filter;
    json["annotations"]["description"] = entry.alert.detail;
    json["startsAt"] = rfc3339(entry.alert.since);
    if (entry.resolved_at) json["endsAt"] = rfc3339(*entry.resolved_at);
  }
  return list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// What fails needs no retry of its own: it is due again soon.
void Alertmanager::send_due(const std::stop_token& stop) {
  const Clock::time_point now = Clock::now();
  for (std::vector<Entry> due = take_due(now); !due.empty(); due = take_due(now)) {
    try {
      post_json(target_, to_json(due), stop);
      failure_.clear();
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      ++failures_;
      if (std::exchange(failure_, error.what()) == error.what()) continue;
      spdlog::warn("Alertmanager at {}: {}; will try again", target_.host_header, failure_);
    }
  }
}

}  // namespace bloomgate::monitor
