#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>

#include "service/engine/engine.h"
#include "service/net/session.h"
#include "service/net/tokens.h"
#include "service/resp/command.h"
#include "service/resp/loads.h"
#include "service/resp/reply.h"

namespace bloomgate::resp {

/// What commands are served from. It outlives the server.
struct Services {
  engine::Engine* engine = nullptr;
  /// Null if no token is needed.
  const net::Tokens* tokens = nullptr;
  /// The configured defaults, which go before RedisBloom's.
  config::NamedSettings defaults;
  std::span<const config::Declaration> declarations;
  bool fsync_always = false;
  const std::atomic<std::uint64_t>* connections = nullptr;
  std::stop_token stopping;

  Loads loads;
  std::atomic<std::uint64_t> next_client_id{1};
  std::atomic<bool> is_saving{false};
};

/// What a connection has said of itself.
struct Client {
  std::uint64_t id = 0;
  bool is_resp3 = false;
  bool has_quit = false;
  std::string name;
  std::string token;
};

/// A command that has the right number of arguments and may be run.
struct Call {
  Services& services;
  net::Loop& loop;
  Client& client;
  const net::Grant& grant;
  Command command;
  Reply reply;

  [[nodiscard]] engine::Engine& engine() const { return *services.engine; }
  /// The first argument, which for most commands names a filter.
  [[nodiscard]] std::string name() const { return std::string(command[1]); }
  /// The filter with this name, or null if it is certain that there is none.
  [[nodiscard]] engine::StatePtr find(std::string_view filter_name) const;
  /// The number of filters within the token's prefix.
  [[nodiscard]] std::size_t count_filters() const;
  /// Throws once the server has stopped waiting for requests to finish, so that commands which are
  /// queued or running on a worker thread do not delay its exit.
  void require_running() const;
};

/// BF commands reach Bloom filters, and CF commands the kinds that can remove.
enum class Family : std::uint8_t { kBloom, kCuckoo };

inline Family family_of(const engine::FilterState& state) {
  return state.can_remove() ? Family::kCuckoo : Family::kBloom;
}

/// The named filter. Throws if there is none, or it is of the other family.
engine::StatePtr require_filter(const Call& call, Family family);

}  // namespace bloomgate::resp
