#pragma once

#include <string>
#include <string_view>

#include "service/http/routes.h"

namespace bloomgate::http {

struct ListenerTraits {
  /// Only health and metrics, and those without a token.
  bool is_ops = false;
  bool is_unix_socket = false;
};

/// Finds each request of one connection its route, and decides from its head whether it may go
/// there.
class Admission {
 public:
  Admission(const Services& services, ListenerTraits listener)
      : services_(&services), listener_(listener) {}

  /// Throws an engine::Error for a request that is refused.
  void admit(const Request& request);
  void reset() { match_.route = nullptr; }

  /// Null before admit(), and for a request without a route.
  [[nodiscard]] const Route* route() const { return match_.route; }
  /// For a request without a route.
  [[nodiscard]] const std::string& allowed_methods() const { return match_.allowed_methods; }
  /// For the request that was admitted last.
  [[nodiscard]] Call call(const Request& request) const {
    return {*services_, request, name_, query_, *grant_};
  }

 private:
  void authorize(const Request& request);
  [[nodiscard]] engine::Error no_route(std::string_view method, std::string_view path) const;

  const Services* services_;
  ListenerTraits listener_;
  net::Tokens::Cache token_cache_;
  Match match_;
  std::string_view query_;
  const net::Grant* grant_ = nullptr;
  /// Kept between requests, since most connections use one filter.
  std::string encoded_name_;
  std::string name_;
};

}  // namespace bloomgate::http
