#pragma once

#include <string>
#include <string_view>

namespace bloomgate::client {

/// Where requests go: a Unix socket's path, or else a host and port.
struct Url {
  std::string unix_path;
  bool is_tls = false;
  std::string host;
  std::string port;
  std::string host_header;
  /// The path and query; at least "/".
  std::string target;
  /// For the Authorization header; empty if the URL has no user.
  std::string authorization;

  // These throw config::SettingError, which names `setting` but not the URL: it may hold a secret.

  /// An http or https URL.
  static Url parse(const std::string& setting, const std::string& text);
  /// That, or an address as `--listen` takes it: HOST:PORT or unix:PATH.
  static Url parse_server(const std::string& setting, const std::string& text);

  /// For messages: without the password, path and query.
  [[nodiscard]] std::string origin() const;
};

/// Makes any text one segment of a path, or one value of a query.
std::string percent_encode(std::string_view text);

}  // namespace bloomgate::client
