#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/engine/engine.h"
#include "service/http/request.h"
#include "service/http/response.h"
#include "service/monitor/counters.h"
#include "service/monitor/metrics.h"
#include "service/net/tokens.h"

namespace bloomgate::http {

/// What requests are served from. It outlives the server.
struct Services {
  engine::Engine* engine = nullptr;
  monitor::MetricSources metrics;
  /// Null if no token is needed.
  const net::Tokens* tokens = nullptr;
  std::vector<std::string> allowed_hosts;
  /// Ends long work when the server stops.
  std::stop_token stopping;
};

/// A request that has found its route and may use it.
struct Call {
  const Services& services;
  const Request& request;
  /// The filter in the path.
  const std::string& name;
  std::string_view query;
  const net::Grant& grant;
};

/// Takes a body that is too large to hold in memory, piece by piece. Calls may block and throw.
class BodyReceiver {
 public:
  virtual ~BodyReceiver() = default;
  virtual void take(std::string_view bytes) = 0;
  virtual Response finish() = 0;
};

/// Where a route's handler runs.
enum class Place : std::uint8_t { kNetworkThread, kGeneralLane, kSlowLane, kMonitoringLane };

struct Route {
  std::string_view method;
  /// As in the OpenAPI document.
  std::string_view path;
  net::Role role = net::Role::kAdmin;
  /// A route has a handler, a receiver or an operation on keys.
  Response (*handler)(const Call&) = nullptr;
  std::unique_ptr<BodyReceiver> (*receiver)(const Call&) = nullptr;
  monitor::Operation operation = monitor::Operation::kOther;
  Place place = Place::kGeneralLane;
  bool is_on_ops_listener = false;
  bool takes_query = false;

  [[nodiscard]] std::uint64_t most_body_bytes() const {
    if (receiver != nullptr) return UINT64_MAX;
    return handler != nullptr ? kMaxPlainBodyBytes : kMaxBodyBytes;
  }
};

std::span<const Route> routes();

struct Match {
  /// Null if the path is unknown or does not take the method.
  const Route* route = nullptr;
  bool has_name = false;
  std::string_view encoded_name;
  /// If `route` is null, the methods that the path takes.
  std::string allowed_methods;
};

Match match_route(std::string_view method, std::string_view path, bool is_ops_listener);

}  // namespace bloomgate::http
