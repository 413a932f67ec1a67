#include "service/http/admission.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "service/http/browser_guard.h"
#include "service/http/url.h"

namespace bloomgate::http {
namespace {

using config::quote;
using engine::Code;
using engine::Error;

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!equals_ignoring_case(authorization.substr(0, kScheme.size()), kScheme)) return {};
  authorization.remove_prefix(kScheme.size());
  return authorization.substr(std::min(authorization.find_first_not_of(' '), authorization.size()));
}

}  // namespace

void Admission::admit(const Request& request) {
  const Target target(request.target);
  query_ = target.query;
  match_ = match_route(request.method, target.path, listener_.is_ops);
  authorize(request);
  if (match_.route == nullptr) throw no_route(request.method, target.path);
  if (match_.has_name && (match_.encoded_name != encoded_name_ || name_.empty())) {
    std::string name = percent_decode(match_.encoded_name, false);
    config::check_filter_name(name);
    name_ = std::move(name);
    encoded_name_ = match_.encoded_name;
  }
  if (match_.has_name) grant_->require_filter(name_);
  if (std::max<std::uint64_t>(request.announced_bytes, request.body.size()) >
      match_.route->most_body_bytes()) {
    throw body_too_large();
  }
}

void Admission::authorize(const Request& request) {
  const net::Role needed = match_.route != nullptr ? match_.route->role : net::Role::kRead;
  grant_ = &net::Grant::everything();
  if (needed == net::Role::kNone || listener_.is_ops) return;
  if (services_->tokens == nullptr) {
    return refuse_web_pages(request, services_->allowed_hosts, listener_.is_unix_socket);
  }
  grant_ = &token_cache_.find(*services_->tokens, bearer_token(request.authorization));
  grant_->require(needed);
}

Error Admission::no_route(std::string_view method, std::string_view path) const {
  if (!match_.allowed_methods.empty()) {
    return {Code::kMethodNotAllowed,
            fmt::format("{} takes {}, not {}", quote(path), match_.allowed_methods, quote(method))};
  }
  return {Code::kNotFound,
          fmt::format("there is nothing at {}; {}", quote(path),
                      listener_.is_ops
                          ? "this listener serves /healthz, /readyz and /metrics"
                          : "/openapi.json lists the paths, and a / in a name is written %2F")};
}

}  // namespace bloomgate::http
