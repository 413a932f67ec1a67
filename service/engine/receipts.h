#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "service/storage/idempotency_run.h"
#include "service/storage/manifest.h"

namespace bloomgate::engine {

/// The results of the last hour's requests that had an idempotency key, for their retries.
///
/// It is a small log-structured merge tree. New records go to a memtable, and a full memtable is
/// written to the data directory as a run (storage::IdempotencyRun). No record is dropped before it
/// expires. Durability comes from elsewhere: a record is in the WAL until a checkpoint has put the
/// memtable and the list of runs into the manifest. Thread-safe.
class Receipts {
  struct IdLess : storage::IdempotencyIdLess {
    using is_transparent = void;

    static filter::Digest get_id(const filter::Digest& id) { return id; }
    static filter::Digest get_id(const storage::Receipt& record) { return record.id; }
    bool operator()(const auto& a, const auto& b) const {
      return IdempotencyIdLess::operator()(get_id(a), get_id(b));
    }
  };
  using Memtable = std::set<storage::Receipt, IdLess>;

 public:
  static constexpr std::chrono::hours kRetention{1};
  static constexpr std::uint64_t kUsualBytes = std::uint64_t{64} << 20;
  /// As `max_memory_bytes`: the table never writes a run.
  static constexpr std::uint64_t kUnlimitedBytes = UINT64_MAX;

  /// In a cluster, the records of this many of the latest messages stay whatever their age. Older
  /// ones expire at different times on different nodes, so no change may depend on them.
  static constexpr std::uint64_t kSharedSpan = 4096;

  /// `max_memory_bytes` covers the memtable and the cached indexes of runs.
  Receipts(storage::Folder& folder, std::uint64_t max_memory_bytes)
      : folder_(&folder), max_memory_bytes_(max_memory_bytes) {}

  // Recovery.

  /// Opens the manifest's runs and loads its memtable. Call it once, before anything else.
  void load(const storage::Manifest& manifest);
  /// Inserts a record from the WAL. If no run can be written, the memtable passes its limit.
  void replay(const storage::Receipt& record);
  /// Deletes the run files that an earlier process left unreferenced.
  void remove_unknown_files();

  // Requests.

  /// Returns the newest record with this ID unless it has expired. Throws an Error if a run that
  /// might contain it is corrupt, or storage::IoError.
  [[nodiscard]] std::optional<storage::Receipt> find(const filter::Digest& id) const;
  /// Whether a record with this ID, expired or not, has a sequence number above `sequence`. All
  /// nodes agree on this if `sequence` is within kSharedSpan of the latest message.
  [[nodiscard]] bool has_record_after(const filter::Digest& id, std::uint64_t sequence) const;

  /// Throws storage::IoError while the runs take too much of the disk for new records. A cluster
  /// calls this before it proposes, since a node must apply whatever has been proposed.
  void require_disk_space();

  using PreparedRecord = Memtable::node_type;
  /// The part of an insert that can fail, to be called before the WAL write: allocates the record,
  /// and writes the memtable to a run if it is full. Throws storage::IoError or std::bad_alloc.
  /// Calls require_disk_space() unless the record has a sequence number.
  [[nodiscard]] PreparedRecord prepare(const storage::Receipt& record);
  /// Replaces any record with the same ID.
  void insert(PreparedRecord record) noexcept;

  // Maintenance.

  void limit_to(std::uint64_t max_memory_bytes);
  /// Drops the records that are older than kRetention at `now`, and deletes unused files.
  void expire(storage::Time now);
  /// Merges runs of similar size, if there are any, to keep lookups cheap. It can take
  /// seconds, and blocks no other call. Throws storage::IoError and CorruptRunError.
  void compact(const std::stop_token& stop);

  /// Whether the runs differ from those in the last manifest.
  [[nodiscard]] bool needs_checkpoint() const;
  /// Stores the table's state in `manifest` and syncs the runs. Their files are kept until
  /// finish_checkpoint() is called with a manifest that omits them. One checkpoint at a time.
  void begin_checkpoint(storage::Manifest& manifest);
  /// Call it once `manifest` is durable.
  void finish_checkpoint(const storage::Manifest& manifest);

  /// The creation time of the oldest record.
  [[nodiscard]] std::optional<storage::Time> oldest() const;
  [[nodiscard]] std::uint64_t get_memory_bytes() const;
  [[nodiscard]] std::uint64_t get_disk_bytes() const;

 private:
  using RunPtr = std::shared_ptr<const storage::IdempotencyRun>;
  struct OpenRun {
    RunPtr run;
    /// Empty if the index does not fit in memory.
    std::string cached_index;
    /// Cleared when a merge finds corruption in this run or an older one. Merges stop before it.
    bool is_mergeable = true;
  };

  static PreparedRecord allocate_node(const storage::Receipt& record);

  // These need `mutex_`.
  [[nodiscard]] std::optional<storage::Receipt> find_newest(const filter::Digest& id,
                                                            const auto& should_search) const;
  [[nodiscard]] bool is_droppable(storage::Time made_at, std::uint64_t sequence) const;
  [[nodiscard]] std::uint64_t get_memtable_limit() const;
  [[nodiscard]] std::uint64_t sum_run_bytes() const;
  [[nodiscard]] std::vector<RunPtr> pick_runs_to_merge() const;
  void flush_memtable();
  void update_index_cache();

  // These must be called without it.
  void flush_memtable_if_full();
  void replace_runs(const std::vector<RunPtr>& inputs, RunPtr output);
  void remove_obsolete_files();

  storage::Folder* folder_;

  /// Held throughout a merge. It comes before `mutex_`.
  std::mutex compaction_mutex_;
  mutable std::mutex mutex_;
  std::uint64_t max_memory_bytes_;
  Memtable memtable_;
  std::uint64_t memtable_bytes_ = 0;
  /// No record in the memtable is older.
  storage::Time memtable_min_time_ = storage::Time::max();
  /// Newest first.
  std::vector<OpenRun> runs_;
  /// Records made before this time have expired.
  storage::Time expiry_horizon_ = storage::Time::min();
  std::uint64_t max_sequence_ = 0;
  bool has_replay_flush_failed_ = false;
  /// Whether require_disk_space() has to ask the file system: after a new run, and until it passes.
  bool needs_disk_check_ = false;
  /// The runs that the manifest on disk, or the one being written, refers to.
  std::set<std::uint64_t> pinned_runs_;
  /// The runs that are no longer read, and whose files still have to be deleted.
  std::set<std::uint64_t> obsolete_runs_;
};

}  // namespace bloomgate::engine
