#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "service/engine/applier.h"

namespace bloomgate::engine {

/// Null if there is none.
FilterPtr find_filter_by_id(const Catalog& catalog, std::uint64_t id);

/// Deletes the filters whose ttl is over, and drops the layers that have left their window. Any
/// thread may call anything.
///
/// The deadlines are kept in a heap, so a run costs in proportion to what is due. The heap is
/// rebuilt from the catalog after changes by others, at most once a second: no ttl or window is
/// shorter than that.
///
/// The clock cannot expire a window whose generations lie in its future. Such a window is advanced
/// here: once its newest generation has been seen for a quarter of the window, it is changed as it
/// would be at the time when that generation closes.
class Expirer {
 public:
  /// The heap is also rebuilt this often without a known change.
  static constexpr std::chrono::minutes kMaxScanInterval{1};

  /// `is_replicated` means that other nodes can add keys while `log` commits a decision.
  struct Target {
    Log& log;
    bool is_replicated;
  };

  explicit Expirer(Applier& applier) : applier_(&applier) {}

  /// Handles up to `max_filters` that are due, and returns when to call again. A filter that fails
  /// is retried by the next call, after the others; the first exception is rethrown at the end.
  storage::Time run(const Target& target, std::size_t max_filters);
  /// Makes the next run() rebuild the heap.
  void invalidate_deadlines();

  /// Applier::version without the increments for this object's changes.
  [[nodiscard]] std::uint64_t get_external_version() const {
    return applier_->version - change_count_;
  }
  /// The changes that this object has committed, each of which is one log record.
  [[nodiscard]] std::uint64_t get_change_count() const { return change_count_; }

 private:
  struct Deadline {
    storage::Time time;
    std::uint64_t filter_id;
  };
  /// The newest generation of a window that is ahead of the clock.
  struct FutureGeneration {
    storage::Time closes_at;
    /// When it will have been seen for a quarter of the window.
    storage::Time advance_at;
  };

  [[nodiscard]] storage::Time get_next_scan_time() const;
  void scan_catalog(storage::Time now);
  void schedule_filter(const NamedFilter& filter, storage::Time now);
  /// Time::max() unless the window is ahead of the clock.
  storage::Time track_future_generation(std::uint64_t id, const FilterState& state,
                                        storage::Time now);
  void expire_filter(const Target& target, const FilterPtr& filter, storage::Time now);
  std::optional<storage::Change> plan_expiry(const NamedFilter& filter, bool is_replicated,
                                             storage::Time now);

  Applier* applier_;
  std::atomic<std::uint64_t> change_count_{0};

  std::mutex mutex_;
  /// A min-heap by time, with at most one entry for each filter.
  std::vector<Deadline> deadlines_;
  std::optional<storage::Time> last_scan_time_;
  std::uint64_t scanned_version_ = 0;
  storage::Time last_run_time_;
  // By filter ID.
  std::unordered_map<std::uint64_t, FutureGeneration> future_generations_;
  std::unordered_map<std::uint64_t, storage::Time> failure_times_;
};

}  // namespace bloomgate::engine
