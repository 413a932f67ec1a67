#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "service/cluster/partition_call.h"
#include "service/cluster/replica.h"

namespace bloomgate::cluster {

/// The subject on which a node asks who holds a partition. The holders that are in step reply with
/// the subject on which they take calls.
std::string locate_subject(const config::Cluster& settings);

/// The partitions that are assigned to this node. Each has its own log and engine, and is opened
/// when a filter first needs it. Any thread may call anything.
class PartitionHost {
 public:
  PartitionHost(const Surroundings& surroundings, engine::EngineOptions options);
  ~PartitionHost();
  PartitionHost(const PartitionHost&) = delete;
  PartitionHost& operator=(const PartitionHost&) = delete;

  /// Takes other nodes' calls from now on. Needs the connection.
  void listen();
  void stop();

  /// Opens this node's partitions below `count`, and replaces those that are lost. This and
  /// sweep() go on after a failure, and throw the first one at the end.
  void open_below(std::uint32_t count);
  /// Deletes the parts of filters that are gone. `alive` has the `partitions_id` of all others.
  void sweep(const std::set<std::uint64_t>& alive);

  [[nodiscard]] bool serves(std::uint32_t partition) const;
  std::future<PartitionReply> run(PartitionCall call);
  [[nodiscard]] std::vector<engine::Cluster::Progress> progress() const;
  std::size_t snapshot(const std::stop_token& stop);

 private:
  class Partition;
  class Workers;

  /// `count` is an upper bound on the number of partitions that share `max_receipt_bytes`.
  void open(std::uint32_t partition, std::uint32_t count);
  /// However many partitions there are, together they get the memory of one engine's receipts.
  void share_out_receipts() const;
  [[nodiscard]] std::shared_ptr<Partition> find(std::uint32_t partition) const;
  [[nodiscard]] std::vector<std::shared_ptr<Partition>> all() const;
  PartitionReply answer(const std::function<PartitionCall()>& read_call) const;

  const Surroundings* surroundings_;
  engine::EngineOptions options_;
  std::string own_subject_;

  mutable std::mutex mutex_;
  std::map<std::uint32_t, std::shared_ptr<Partition>> partitions_;
  /// Set under both mutexes.
  bool is_stopped_ = false;

  /// For sweep(): by part's name, when it may be deleted if no filter claims it.
  std::map<std::string, Clock::time_point> unclaimed_;

  std::unique_ptr<Workers> workers_;
  /// Taken before `mutex_`.
  std::mutex listening_mutex_;
  std::optional<Listener> locating_;
  std::optional<Listener> calls_;
};

}  // namespace bloomgate::cluster
