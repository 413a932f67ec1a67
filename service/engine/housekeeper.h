#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <vector>

#include "service/engine/engine.h"
#include "service/engine/periodic.h"

namespace bloomgate::engine {

/// The threads that sync an engine's log, take its snapshots and expire its filters. They wait
/// until the engine is ready. They also keep the process's clock synchronized.
class Housekeeper {
 public:
  Housekeeper(Engine& engine, std::chrono::milliseconds snapshot_interval);

  /// Calls `done`, on another thread, once all that is logged by now is durable. Callers that wait
  /// at the same time share one sync. If the sync fails, `done` is never called.
  void after_sync(std::function<void()> done);

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Periodic::Job> make_upkeep_jobs();
  void expire_filters();
  void compact_receipts(const std::stop_token& stop);
  void sync();
  void snapshot_if_due(const std::stop_token& stop);

  Engine* engine_;
  std::chrono::milliseconds snapshot_interval_;
  Clock::time_point next_snapshot_;
  Clock::time_point no_snapshot_before_;
  std::uint64_t log_bytes_after_snapshot_ = 0;

  std::mutex waiters_mutex_;
  std::vector<std::function<void()>> waiters_;

  Periodic syncer_;
  Periodic snapshotter_;
  /// A thread of its own, because neither a snapshot nor expiry may wait for a merge or delay one.
  Periodic compactor_;
  Periodic tender_;
};

}  // namespace bloomgate::engine
