#include "service/http/browser_guard.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/values.h"
#include "service/engine/error.h"

namespace bloomgate::http {
namespace {

using config::quote;
using engine::Code;
using engine::Error;

// Whether no stranger can own this name in the public DNS.
bool is_safe_host(std::string_view host, std::span<const std::string> allowed) {
  // Browsers take nothing but digits and dots for an IPv4 address, and brackets for IPv6.
  const auto is_numeric = [](char c) { return (c >= '0' && c <= '9') || c == '.' || c == ':'; };
  if (host.starts_with('[') || std::ranges::all_of(host, is_numeric)) return true;
  host = host.substr(0, host.find(':'));
  if (equals_ignoring_case(host.substr(host.rfind('.') + 1), "localhost")) return true;
  return host.find('.') == std::string_view::npos ||
         std::ranges::any_of(allowed, [&](const std::string& name) {
           return equals_ignoring_case(std::string_view(name).substr(0, name.find(':')), host);
         });
}

bool is_own_origin(const Request& request) {
  const std::size_t scheme = request.origin.find("://");
  return scheme != std::string_view::npos &&
         equals_ignoring_case(request.origin.substr(scheme + 3), request.host);
}

}  // namespace

void refuse_web_pages(const Request& request, std::span<const std::string> allowed_hosts,
                      bool is_unix_socket) {
  constexpr std::string_view kNoPages = "a server without tokens takes no requests from web pages";
  if (!request.origin.empty() && !is_own_origin(request)) {
    throw Error(Code::kForbidden,
                fmt::format("{}, and this one has the Origin {}", kNoPages, quote(request.origin)));
  }
  if (request.fetch_site == "cross-site" || request.fetch_site == "same-site") {
    throw Error(Code::kForbidden, fmt::format("{}, and this one has Sec-Fetch-Site: {}", kNoPages,
                                              request.fetch_site));
  }
  if (!is_unix_socket && !is_safe_host(request.host, allowed_hosts)) {
    throw Error(Code::kForbidden,
                fmt::format("a server without tokens does not answer to the Host {}; name it with "
                            "--allow-host, or use tokens",
                            quote(request.host)));
  }
}

}  // namespace bloomgate::http
