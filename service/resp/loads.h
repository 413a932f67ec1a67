#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "service/engine/transfer.h"

namespace bloomgate::resp {

/// The LOADCHUNK sequences under way, by filter name. They belong to the server, since a client
/// may send each chunk on another connection of its pool.
struct Loads {
  struct Load {
    std::unique_ptr<engine::Upload> upload;
    std::int64_t next_cursor = 0;
    std::uint64_t chunks_left = 0;
    std::chrono::steady_clock::time_point last_chunk;
  };

  std::mutex mutex;
  std::map<std::string, Load> by_name;
};

}  // namespace bloomgate::resp
