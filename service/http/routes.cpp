#include "service/http/routes.h"

#include <array>

#include "service/http/handlers.h"

namespace bloomgate::http {
namespace {

using monitor::Operation;
using enum net::Role;

constexpr std::string_view kFilters = "/v1/filters/";
constexpr std::string_view kNamed = "/v1/filters/{name}";

// The status page holds no data, and has to load before it can ask for a token.
constexpr Route page_file(std::string_view path) {
  return {.method = "GET",
          .path = path,
          .role = kNone,
          .handler = show_page_file,
          .place = Place::kNetworkThread,
          .takes_query = true};
}

// The busiest come first, since the table is searched in order.
// clang-format off
constexpr auto kRoutes = std::to_array<Route>({
    {.method = "POST", .path = "/v1/filters/{name}/add", .role = kWrite,
     .operation = Operation::kAdd},
    {.method = "POST", .path = "/v1/filters/{name}/check", .role = kRead,
     .operation = Operation::kCheck},
    {.method = "GET", .path = "/v1/filters/{name}/check", .role = kRead,
     .operation = Operation::kCheck},
    {.method = "POST", .path = "/v1/filters/{name}/remove", .role = kWrite,
     .operation = Operation::kRemove},
    {.method = "POST", .path = "/v1/filters/{name}/normalize", .role = kRead,
     .handler = normalize_keys},
    // For admins only, because the file holds the filter's secret.
    {.method = "GET", .path = "/v1/filters/{name}/export", .handler = export_filter},
    {.method = "PUT", .path = "/v1/filters/{name}/import", .receiver = import_filter,
     .place = Place::kSlowLane, .takes_query = true},
    {.method = "POST", .path = "/v1/filters/{name}/merge", .handler = merge_filter,
     .place = Place::kSlowLane},
    {.method = "POST", .path = "/v1/filters/{name}/clear", .handler = clear_filter},
    {.method = "GET", .path = "/v1/filters/{name}", .role = kRead, .handler = show_filter},
    {.method = "PUT", .path = "/v1/filters/{name}", .handler = create_filter},
    {.method = "PATCH", .path = "/v1/filters/{name}", .handler = patch_filter},
    {.method = "DELETE", .path = "/v1/filters/{name}", .handler = delete_filter},
    {.method = "GET", .path = "/v1/filters", .role = kRead, .handler = list_filters,
     .takes_query = true},
    {.method = "POST", .path = "/v1/snapshot", .handler = take_snapshot, .place = Place::kSlowLane},
    {.method = "GET", .path = "/v1/alerts", .role = kRead, .handler = list_alerts,
     .place = Place::kMonitoringLane},
    // Probes and scrapers add parameters of their own.
    {.method = "GET", .path = "/healthz", .role = kNone, .handler = show_health,
     .place = Place::kNetworkThread, .is_on_ops_listener = true, .takes_query = true},
    {.method = "GET", .path = "/readyz", .role = kNone, .handler = show_readiness,
     .place = Place::kNetworkThread, .is_on_ops_listener = true, .takes_query = true},
    {.method = "GET", .path = "/metrics", .role = kRead, .handler = show_metrics,
     .place = Place::kMonitoringLane, .is_on_ops_listener = true, .takes_query = true},
    {.method = "GET", .path = "/openapi.json", .role = kRead, .handler = show_openapi},
    {.method = "GET", .path = "/v1/server", .role = kRead, .handler = show_server},
    {.method = "POST", .path = "/v1/size", .role = kRead, .handler = size_filter},
    {.method = "GET", .path = "/v1/filters/{name}/forecast", .role = kRead,
     .handler = forecast_filter},
    page_file("/"),
    page_file("/page/style.css"),
    page_file("/page/api.js"),
    page_file("/page/filters.js"),
    page_file("/page/format.js"),
    page_file("/page/forms.js"),
    page_file("/page/main.js"),
    page_file("/page/plot.js"),
});
// clang-format on

}  // namespace

std::span<const Route> routes() { return kRoutes; }

Match match_route(std::string_view method, std::string_view path, bool is_ops_listener) {
  Match match;
  match.has_name = path.starts_with(kFilters);
  if (match.has_name) {
    path.remove_prefix(kFilters.size());
    match.encoded_name = path.substr(0, path.find('/'));
    path.remove_prefix(match.encoded_name.size());
  }
  const std::size_t skipped = match.has_name ? kNamed.size() : 0;
  const auto has_path = [&](const Route& route) {
    return route.path.size() == skipped + path.size() && route.path.ends_with(path) &&
           route.path.starts_with(kNamed) == match.has_name &&
           (route.is_on_ops_listener || !is_ops_listener);
  };
  if (method == "HEAD") method = "GET";
  for (const Route& route : kRoutes) {
    if (!has_path(route) || route.method != method) continue;
    match.route = &route;
    return match;
  }
  for (const Route& route : kRoutes) {
    if (!has_path(route)) continue;
    match.allowed_methods.append(match.allowed_methods.empty() ? "" : ", ").append(route.method);
    if (route.method == "GET") match.allowed_methods += ", HEAD";
  }
  return match;
}

}  // namespace bloomgate::http
