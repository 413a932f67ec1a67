#include "service/net/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

namespace bloomgate::net {
namespace {

template <typename Address>
const Address& as(const Endpoint& endpoint) {
  return *reinterpret_cast<const Address*>(&endpoint.address);
}

const char* path_of(const Endpoint& endpoint) { return as<sockaddr_un>(endpoint).sun_path; }

Endpoint make_endpoint(const void* address, socklen_t size) {
  Endpoint endpoint{.address = {}, .size = size};
  std::memcpy(&endpoint.address, address, size);
  return endpoint;
}

void resolve_host(const config::Address& address, std::vector<Endpoint>& endpoints) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error =
      ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) {
    // Not a SettingError: the name may resolve later, so a supervisor should restart the server.
    throw std::runtime_error(
        fmt::format("cannot listen on {}: {}", config::quote(address.host), ::gai_strerror(error)));
  }
  const auto first = static_cast<std::ptrdiff_t>(endpoints.size());
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    // A hosts file may list one address twice.
    const Endpoint endpoint = make_endpoint(entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(endpoints.begin() + first, endpoints.end(), endpoint.to_string(),
                           &Endpoint::to_string) == 0) {
      endpoints.push_back(endpoint);
    }
  }
  ::freeaddrinfo(found);
}

// Releases the connection of an unreachable peer after three minutes. The probes also keep NAT
// gateways and load balancers from dropping an idle connection.
void enable_keep_alive(int descriptor) {
  constexpr int kEnabled = 1;
  constexpr int kIdleSeconds = 60;
  constexpr int kProbeIntervalSeconds = 15;
  constexpr int kProbeCount = 8;
  ::setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &kEnabled, sizeof(int));
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &kIdleSeconds, sizeof(int));
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, &kProbeIntervalSeconds, sizeof(int));
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPCNT, &kProbeCount, sizeof(int));
}

// A killed server leaves its socket's file behind. Anything else at the path stays.
void remove_if_stale(const Endpoint& endpoint) {
  struct stat status{};
  if (::lstat(path_of(endpoint), &status) != 0 || !S_ISSOCK(status.st_mode)) return;
  const int probe = ::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (probe < 0) return;
  if (::connect(probe, &as<sockaddr>(endpoint), endpoint.size) != 0 && errno == ECONNREFUSED) {
    ::unlink(path_of(endpoint));
  }
  ::close(probe);
}

}  // namespace

bool Endpoint::is_local() const {
  if (family() == AF_INET) return ntohl(as<sockaddr_in>(*this).sin_addr.s_addr) >> 24 == 127;
  return is_unix() || IN6_IS_ADDR_LOOPBACK(&as<sockaddr_in6>(*this).sin6_addr);
}

std::string Endpoint::to_string() const {
  if (is_unix()) return fmt::format("unix:{}", path_of(*this));
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(&as<sockaddr>(*this), size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return family() == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                              : fmt::format("{}:{}", host.data(), port.data());
}

std::vector<Endpoint> resolve(const std::vector<config::Address>& addresses) {
  std::vector<Endpoint> endpoints;
  for (const config::Address& address : addresses) {
    if (address.unix_path.empty()) {
      resolve_host(address, endpoints);
      continue;
    }
    sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
    address.unix_path.copy(local.sun_path, sizeof local.sun_path - 1);
    endpoints.push_back(make_endpoint(&local, sizeof local));
  }
  return endpoints;
}

ListeningSocket::ListeningSocket(const Endpoint& endpoint)
    : endpoint_(endpoint),
      descriptor_(::socket(endpoint.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  if (descriptor_ >= 0 && bind_and_listen()) return;
  const int error = errno;
  ::close(descriptor_);
  throw std::system_error(error, std::generic_category(),
                          "cannot listen on " + endpoint.to_string());
}

bool ListeningSocket::bind_and_listen() {
  const int on = 1;
  if (endpoint_.is_unix()) {
    remove_if_stale(endpoint_);
  } else {
    ::setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    // Accepted sockets inherit these.
    ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    enable_keep_alive(descriptor_);
  }
  auto* address = reinterpret_cast<sockaddr*>(&endpoint_.address);
  if (::bind(descriptor_, address, endpoint_.size) != 0) return false;
  if (endpoint_.is_unix() && ::chmod(path_of(endpoint_), 0660) != 0) return false;
  return ::listen(descriptor_, SOMAXCONN) == 0 &&
         ::getsockname(descriptor_, address, &endpoint_.size) == 0;
}

ListeningSocket::~ListeningSocket() {
  if (endpoint_.is_unix()) ::unlink(path_of(endpoint_));
  ::close(descriptor_);
}

std::uint64_t descriptors_for_connections(unsigned threads) {
  // Half of these are for idempotency runs, which stay open.
  constexpr std::uint64_t kKeptForFiles = 128;
  constexpr std::uint64_t kEachThread = 3;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const std::uint64_t kept = kKeptForFiles + kEachThread * threads;
  return limit.rlim_cur > 2 * kept ? limit.rlim_cur - kept : limit.rlim_cur / 2;
}

}  // namespace bloomgate::net
