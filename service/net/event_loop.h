#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <unordered_set>
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

#include "service/net/key_runner.h"
#include "service/net/server.h"

// Private to net/: this brings in Asio.
namespace bloomgate::net {

using Clock = std::chrono::steady_clock;

/// What all network threads use.
struct Shared {
  /// In a cluster, most general threads are waiting for a quorum.
  Shared(ServerOptions server_options, bool is_in_cluster)
      : options(std::move(server_options)),
        buffers(options.max_buffered),
        lanes{boost::asio::thread_pool(is_in_cluster ? 64 : 8), boost::asio::thread_pool(1),
              boost::asio::thread_pool(1)} {}

  ServerOptions options;
  engine::Budget buffers;
  /// Also those that are being refused.
  std::atomic<std::uint64_t> connections{0};
  /// By Lane.
  std::array<boost::asio::thread_pool, 3> lanes;
};

/// A connection, as its loop sees it.
class Watched {
 public:
  virtual ~Watched() = default;

  /// Acts on a deadline that has passed. The connection outlives the call.
  virtual void check_deadline(Clock::time_point now) = 0;
  /// Closes once the request under way, if any, is answered. The connection outlives the call.
  virtual void drain() = 0;
};

/// One network thread. A connection stays on one loop for life, so it needs no locks.
class EventLoop final : public Loop {
 public:
  using Waiter = engine::Cluster::CaughtUp;

  EventLoop(Shared& shared, engine::Engine& engine)
      : shared_(&shared), cluster_(engine.cluster()), keys_(engine, *this) {}

  void start();
  void stop();

  /// From any thread.
  void post(Task task) override;
  void offload(Lane lane, Task work, Task done) override;
  [[nodiscard]] bool is_in_cluster() const override { return cluster_ != nullptr; }
  void after_catch_up(Waiter done) override;
  KeyRunner& keys() override { return keys_; }
  engine::Budget& buffers() override { return shared_->buffers; }

  [[nodiscard]] Shared& shared() const { return *shared_; }
  [[nodiscard]] boost::asio::io_context& io() { return io_; }

  /// Runs `done` on this thread once all that is logged by now is on disk.
  void after_sync(Waiter done);

  void watch(Watched& connection);
  void forget(Watched& connection) { connections_.erase(&connection); }
  void drain();

 private:
  void schedule_sweep();
  /// All who join `waiters` in one turn share one call of `await`, and one trip back to this
  /// thread.
  void gather(std::vector<Waiter>& waiters, Waiter done, std::function<void(Waiter)> await);

  Shared* shared_;
  engine::Cluster* cluster_;
  std::unordered_set<Watched*> connections_;
  boost::asio::io_context io_{1};
  KeyRunner keys_;
  std::vector<Waiter> awaiting_sync_;
  std::vector<Waiter> awaiting_catch_up_;
  /// One timer looks at all deadlines, because resetting a timer for each request is too slow.
  boost::asio::steady_timer sweeper_{io_};
  bool sweep_is_scheduled_ = false;
  std::thread thread_;
};

}  // namespace bloomgate::net
