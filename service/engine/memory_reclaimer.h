#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "service/engine/budget.h"

namespace bloomgate::engine {

/// Bounds the free memory that glibc keeps where malloc_trim() cannot reach it. Call it before any
/// thread starts.
void configure_allocator();

/// Makes the resident memory of the process follow a budget. It returns free heap pages to the
/// kernel, and charges the budget for fragmentation: free memory on pages that are partly in use.
/// Any thread may call anything.
class MemoryReclaimer {
 public:
  /// Is the reclaim hook of `budget` until it is destroyed.
  explicit MemoryReclaimer(Budget& budget);
  ~MemoryReclaimer();
  MemoryReclaimer(const MemoryReclaimer&) = delete;
  MemoryReclaimer& operator=(const MemoryReclaimer&) = delete;

  /// Call about once a second. Trims the heap if resident memory exceeds the counted memory, or if
  /// fragmentation is being charged.
  void trim_if_due();

 private:
  using Clock = std::chrono::steady_clock;

  bool reclaim_memory(std::uint64_t bytes);
  bool wait_for_retired_layers(std::uint64_t bytes);
  /// Needs `mutex_`.
  void trim_heap();

  Budget* budget_;
  /// Requested since reclaim_memory() last checked the resident memory.
  std::atomic<std::uint64_t> unchecked_bytes_{0};
  /// The retired bytes at which the last wait timed out, so that they are not waited for again.
  std::atomic<std::uint64_t> timed_out_bytes_{0};

  std::mutex mutex_;
  Reservation fragmentation_;
  Clock::time_point next_periodic_trim_;
};

}  // namespace bloomgate::engine
