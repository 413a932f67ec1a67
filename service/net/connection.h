#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "service/net/event_loop.h"

namespace bloomgate::net {

/// Counts one connection, for its listener and for the server, for as long as it exists.
class Seat {
 public:
  using Count = std::atomic<std::uint64_t>;

  Seat(Count& of_listener, Count& of_server) : counts_{&of_listener, &of_server} {
    for (Count* count : counts_) ++*count;
  }
  ~Seat() {
    for (Count* count : counts_) --*count;
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

 private:
  std::array<Count*, 2> counts_;
};

/// A socket fresh from accept().
struct Accepted {
  int descriptor = -1;
  int family = 0;
  const SessionFactory* make_session = nullptr;
  std::shared_ptr<Seat> seat;
  /// If not empty, the client is only told that the server is overloaded, in these words.
  std::string refusal;
};

/// Serves the socket until it closes. Call on the loop's thread.
void serve_connection(EventLoop& loop, const Accepted& accepted);

}  // namespace bloomgate::net
