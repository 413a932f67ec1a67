#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "service/cluster/replicated_log.h"
#include "service/engine/engine.h"
#include "service/engine/periodic.h"

namespace bloomgate::cluster {

/// What all of a node's replicas share. It outlives them.
struct Surroundings {
  const config::Config& config;
  Nats& nats;
};

/// Keeps one engine in step with one log: the main one, or a partition's. It joins, from its own
/// folder or else from a snapshot, and now and then shares a snapshot so that the log can be
/// trimmed. Any thread may call anything.
class Replica {
 public:
  /// `name` is "main", or names a partition. The caller has the engine join log().
  Replica(const Surroundings& surroundings, const std::string& name, engine::Engine& engine);
  ~Replica() { stop(); }
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  /// The engine becomes ready in the background, and then `on_ready` is called.
  void start(std::function<void()> on_ready);
  /// Ends its threads, and refuses all that waits for the log.
  void stop();

  [[nodiscard]] ReplicatedLog& log() { return log_; }
  [[nodiscard]] Barriers& barriers() { return sequencer_.barriers(); }
  [[nodiscard]] engine::Cluster::Progress progress() const;
  /// The engine has to be made anew, with a new Replica.
  [[nodiscard]] bool is_lost() const { return sequencer_.is_lost(); }
  /// Throws why the engine can never become ready, if there is such a reason.
  void rethrow_failure() const;

  std::size_t snapshot(const std::stop_token& stop);

 private:
  void tend(const std::stop_token& stop);
  void join(const std::stop_token& stop);
  [[nodiscard]] std::optional<storage::Position> stored_position();
  [[nodiscard]] Stream::Span find_streams(bool is_known) const;
  bool goes_on_from(const storage::Position& stored, Stream::Span span);
  void become_ready(const std::stop_token& stop);
  void diagnose();
  std::uint64_t get_filter_bytes();
  void snapshot_if_due(const std::stop_token& stop);

  std::string name_;
  std::chrono::milliseconds snapshot_interval_;
  engine::Engine* engine_;
  std::unique_ptr<storage::Folder> folder_;
  Trouble trouble_;
  Stream stream_;
  Stream snapshots_;
  Sequencer sequencer_;
  ReplicatedLog log_;
  std::mutex snapshot_mutex_;
  /// That of the last snapshot which this node failed to share.
  std::atomic<std::uint64_t> failed_floor_{0};
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;

  // The upkeep thread's own.
  std::function<void()> on_ready_;
  std::optional<std::optional<storage::Position>> stored_;
  bool is_damaged_ = false;
  bool has_joined_ = false;
  int refused_starts_ = 0;
  std::uint64_t known_floor_ = 0;
  Clock::time_point floor_rose_ = Clock::now();
  double stagger_ = 1;
  /// The size of all filters as of Engine::version() `filter_bytes_version_`.
  std::uint64_t filter_bytes_ = 0;
  std::optional<std::uint64_t> filter_bytes_version_;
  /// One for each run since the node was last behind, up to the time that the log keeps.
  std::deque<std::uint64_t> safe_floors_;
  std::unique_ptr<engine::Periodic> upkeep_;
};

}  // namespace bloomgate::cluster
