#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "config/config.h"

namespace bloomgate::net {

/// A socket address.
struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = 0;

  [[nodiscard]] int family() const { return address.ss_family; }
  [[nodiscard]] bool is_unix() const { return family() == AF_UNIX; }
  /// Whether only this machine can reach it.
  [[nodiscard]] bool is_local() const;
  /// "HOST:PORT" or "unix:PATH".
  [[nodiscard]] std::string to_string() const;
};

/// Every endpoint that the addresses stand for. Throws std::runtime_error for an unknown host.
std::vector<Endpoint> resolve(const std::vector<config::Address>& addresses);

/// A non-blocking socket that listens. A Unix socket's file lasts as long as the object.
class ListeningSocket {
 public:
  /// Throws std::system_error.
  explicit ListeningSocket(const Endpoint& endpoint);
  ~ListeningSocket();
  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  /// With the port that the kernel chose.
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  bool bind_and_listen();

  Endpoint endpoint_;
  int descriptor_;
};

/// Raises the limit on open files as far as it goes, and returns how many connections it leaves
/// room for beside the files of the data folder and of `threads` network threads.
std::uint64_t descriptors_for_connections(unsigned threads);

}  // namespace bloomgate::net
