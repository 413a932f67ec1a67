#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "service/engine/engine.h"
#include "service/net/session.h"
#include "service/net/sockets.h"
#include "service/net/tls.h"

namespace bloomgate::net {

struct ServerOptions {
  unsigned threads = 1;
  std::uint64_t max_connections = 0;
  std::uint64_t max_buffered = 0;
  /// Zero disables the timeout. If unset, it is five minutes, except for a Session whose
  /// may_stay_idle() is true.
  std::optional<std::chrono::milliseconds> idle_timeout;
  std::chrono::milliseconds read_timeout{};
  std::chrono::milliseconds write_timeout{};
  /// For every TCP listener; may be null.
  const Tls* tls = nullptr;
  /// If set, replies that acknowledge a change wait until this calls back, from any thread.
  std::function<void(std::function<void()>)> after_sync;
};

enum class ListenerKind : std::uint8_t {
  kData,
  /// Has connections of its own, so that probes get through when the others are used up.
  kOps,
};

/// The network threads with their listeners and connections, and the threads that work for them.
class Server {
 public:
  Server(ServerOptions options, engine::Engine& engine);
  /// Needs stop(), if the server was started.
  ~Server();

  /// Returns the endpoint with the port that it got. Call before start(). Throws std::system_error.
  Endpoint listen(const Endpoint& endpoint, ListenerKind kind, SessionFactory make_session);
  void start();
  /// Stops listening, and waits up to `patience` for the requests under way.
  void drain(std::chrono::milliseconds patience);
  /// Ends all threads. It waits for work that has started on them.
  void stop();

  [[nodiscard]] const std::atomic<std::uint64_t>& connections() const;
  [[nodiscard]] const engine::Budget& buffers() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace bloomgate::net
