#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "service/engine/recovery.h"
#include "service/storage/log_writer.h"
#include "service/storage/snapshot_pack.h"

namespace bloomgate::engine {

struct StoreStatus {
  /// With the attachments that it refers to.
  std::uint64_t log_bytes = 0;
  std::uint64_t snapshots = 0;
  std::uint64_t failed_rounds = 0;
  std::chrono::steady_clock::time_point last_round = std::chrono::steady_clock::now();
  std::chrono::duration<double> last_round_duration{0};
  bool last_round_failed = false;
  /// If not empty, why writes are failing.
  std::string trouble;
};

/// The filters as they stood after one record.
struct Listing {
  std::vector<std::weak_ptr<NamedFilter>> filters;
  std::uint64_t next_filter_id = 0;
  std::uint64_t last_record = 0;
  std::optional<storage::Position> position;
};

enum class SnapshotScope : std::uint8_t {
  /// Leaves a large filter with few changes to the log.
  kWorthwhile,
  kAllChanged,
  kAll,
};

/// Keeps the filters on disk: each change in the log, and rounds of snapshots that let the log be
/// trimmed. Any thread may call anything. Calls throw storage::IoError.
class Store {
 public:
  /// Hears of a failed sync. Nothing can be logged afterwards, so the process should exit.
  using HaltHandler = std::function<void(const storage::SyncError&)>;

  Store(storage::Folder& folder, const Recovered& recovered, HaltHandler on_halt);

  struct Entry {
    /// Null if the change is to none.
    NamedFilter* filter;
    const storage::Change* change;
  };
  /// A record for each, with one write. If this throws, none of them exists.
  void log(std::span<const Entry> entries);
  void log(NamedFilter& filter, const storage::Change& change) { log({{{&filter, &change}}}); }
  /// In a cluster: a record that changes no filter, so that a restart goes on from `position`.
  void log_position(const storage::Position& position);
  /// That of the last record, if it came from a cluster.
  [[nodiscard]] std::optional<storage::Position> position() const;
  [[nodiscard]] std::uint64_t last_record() const { return log_.last_record(); }
  /// Makes everything logged so far durable.
  void sync();
  /// Makes the record of how far the log is synced durable too.
  void sync_mark();
  /// If the log has failed to take a record, tries whether the disk works again.
  void probe();

  [[nodiscard]] storage::Folder& folder() const { return *folder_; }
  [[nodiscard]] Attachments& attachments() { return attachments_; }
  [[nodiscard]] Receipts& receipts() const { return *receipts_; }
  /// Whatever syncs a file of the folder has to run inside this.
  void halting_on_failed_sync(const std::function<void()>& work);

  /// Writes snapshots while adds go on, publishes them together, and removes what they replace.
  /// Returns how many it wrote. Throws Stopped if `stop` is requested.
  std::size_t snapshot(const std::function<Listing()>& list_filters, SnapshotScope scope,
                       const std::stop_token& stop);

  /// Hands out the folder's files while changes go on. Together they are a data folder that holds
  /// every record up to now, and perhaps later ones.
  void copy_files(const std::function<void(const std::string&, storage::File&)>& take);

  [[nodiscard]] StoreStatus status() const;

 private:
  // What is on disk of one filter, and its counters at that time.
  struct Saved {
    storage::Manifest::Entry entry;
    std::uint64_t logged_bytes = 0;
    std::uint64_t drops = 0;
  };
  using SavedFilters = std::unordered_map<std::uint64_t, Saved>;

  std::size_t run_round(const Listing& listing, SnapshotScope scope, const std::stop_token& stop);
  bool save(NamedFilter& filter, Saved& saved, SnapshotScope scope, storage::SnapshotWriter& writer,
            const std::stop_token& stop);
  void rewrite_sparse_packs(const Listing& listing, SavedFilters& saved,
                            storage::SnapshotWriter& writer, const std::stop_token& stop);
  [[nodiscard]] std::set<std::uint64_t> pick_packs_to_rewrite(const SavedFilters& saved) const;
  void publish(const Listing& listing, SavedFilters saved,
               std::map<std::uint64_t, std::uint64_t> new_pack_sizes);
  void note_failure(std::string& trouble, const std::exception& error);

  storage::Folder* folder_;
  storage::LogWriter log_;
  Attachments attachments_;
  std::shared_ptr<Receipts> receipts_;
  HaltHandler on_halt_;

  std::mutex round_mutex_;
  storage::Manifest manifest_;
  SavedFilters saved_;

  mutable std::mutex position_mutex_;
  std::optional<storage::Position> position_;
  /// Spares a single server the lock.
  std::atomic<bool> has_position_{position_.has_value()};

  mutable std::mutex status_mutex_;
  StoreStatus status_;
  std::string log_trouble_;
  std::string snapshot_trouble_;
};

}  // namespace bloomgate::engine
