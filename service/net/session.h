#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "service/engine/cluster.h"
#include "service/monitor/counters.h"
#include "service/net/input_buffer.h"

namespace bloomgate::net {

class KeyRunner;

/// Threads for work that a network thread must not wait for.
enum class Lane : std::uint8_t {
  /// Growth, changes to filters, large batches, reports.
  kGeneral,
  /// Work that can take minutes. It queues, so that it cannot occupy the general threads.
  kSlow,
  /// Metrics and alerts, which must be served while the general threads are all waiting.
  kMonitoring,
};

/// One network thread, as the code that runs on it sees it.
class Loop {
 public:
  using Task = std::function<void()>;

  virtual ~Loop() = default;

  /// Runs `task` on this thread, after the connections that are ready now.
  virtual void post(Task task) = 0;
  /// Runs `work`, which must not throw, on another thread and then `done` on this one.
  virtual void offload(Lane lane, Task work, Task done) = 0;
  /// Whether this server is a node of a cluster. Only then may after_catch_up() be called, which is
  /// as in engine::Cluster, but runs `done` on this thread.
  [[nodiscard]] virtual bool is_in_cluster() const = 0;
  virtual void after_catch_up(engine::Cluster::CaughtUp done) = 0;
  virtual KeyRunner& keys() = 0;
  virtual engine::Budget& buffers() = 0;
};

/// A connection, as its session sees it.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Goes on after replies arrived outside Session::handle_input(). A needless call is harmless.
  virtual void resume() = 0;
  /// Keeps the connection and its session in memory.
  virtual std::shared_ptr<void> hold() = 0;
};

/// The protocol spoken on one connection: it turns `input` into `output`, in order. The connection
/// sends the output and reads more whenever no reply is outstanding. All calls come on the
/// connection's thread.
class Session {
 public:
  Session(Loop& loop, Transport& connection)
      : input(loop.buffers()), transport(&connection), loop_(&loop) {}
  virtual ~Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Handles whole requests while may_go_on(). Returns true if it stopped for lack of input.
  bool handle_input();
  /// More has arrived, and in a cluster that has to wait for a catch-up of its own.
  void note_input() {
    has_caught_up_ = !loop_->is_in_cluster();
    lag_.reset();
  }
  /// Writes a last reply, for a reason that lies with the connection and not with one request.
  virtual void refuse_connection(const engine::Error& reason) = 0;
  /// Whether the connection is exempt from the default idle timeout. Called each time that timeout
  /// expires, while no request is in progress.
  virtual bool may_stay_idle() { return false; }
  /// The outcome of the oldest request that the session gave to the KeyRunner.
  void take_answers(monitor::Operation operation, std::span<const std::uint8_t> answers) {
    monitor::count_keys(operation, answers);
    --outstanding;
    on_answers(answers);
  }
  void take_refusal(const engine::Error& refusal) {
    --outstanding;
    on_refusal(refusal);
  }

  InputBuffer input;
  std::string output;
  Transport* transport;

  /// Requests are read on while the client is not reading its replies, within the buffers' budget.
  bool reads_while_writing = false;
  /// A batch that does not fit its filter is stored as far as it does, and not refused whole.
  bool takes_partial_answers = false;

  /// Requests whose replies are still to be written to `output`.
  std::size_t outstanding = 0;
  /// Another thread is working for this session, perhaps on `input`. No further request may start.
  bool is_away = false;
  /// Close once `output` is sent.
  bool is_closing = false;
  /// There was no memory for a reply. Nothing more may be sent, or it would be taken for that one.
  bool is_broken = false;
  /// The server is stopping, so clients should be told not to send more.
  bool is_draining = false;
  /// `output` acknowledges a change: it must wait for the sync that --fsync always asks for, and
  /// must not be dropped for lack of memory.
  bool acknowledges = false;
  /// The replies in `output`, by monitor::Operation.
  std::array<std::uint32_t, monitor::kOperations> replies{};

 protected:
  /// What became of one step of handle_input().
  enum class Step : std::uint8_t { kGoOn, kNeedsInput, kWaits };

  virtual Step take_step() = 0;
  virtual void on_answers(std::span<const std::uint8_t> answers) = 0;
  virtual void on_refusal(const engine::Error& refusal) = 0;
  /// Called while an exception is handled, on any thread. It is to refuse the present request.
  virtual void note_failure() = 0;
  /// Writes that refusal, if there is one.
  virtual bool refuse_if_failed() = 0;

  [[nodiscard]] Loop& loop() const { return *loop_; }
  [[nodiscard]] bool may_go_on() const {
    return !is_away && !is_closing && !is_broken && output.size() < kOutputHighWater &&
           outstanding < kMostOutstanding;
  }
  /// Finishes the outstanding requests. If that returns false, handle_input() must return, and is
  /// called again when they are done.
  [[nodiscard]] bool settle();
  /// Work on another thread may take long and have a large reply, so earlier replies go out first.
  [[nodiscard]] bool may_leave_thread() { return settle() && output.empty(); }
  /// Runs `work` on another thread and then, unless it threw, `done` here. Until then this thread
  /// leaves the session alone, and the other one may use it. Needs may_leave_thread().
  void leave_thread(Lane lane, Loop::Task work, Loop::Task done);
  /// Call before a request looks at the filters. In a cluster, it returns false, like settle(),
  /// until this node has applied all that was acknowledged before the request came; or throws why
  /// not.
  [[nodiscard]] bool catch_up() { return (has_caught_up_ && !lag_) || await_catch_up(); }
  /// For each reply that is written to `output`.
  void note_reply(monitor::Operation operation, bool acknowledges_change) {
    ++replies[static_cast<std::size_t>(operation)];
    acknowledges = acknowledges || acknowledges_change;
  }

 private:
  // Past these, replies are sent before more requests are handled.
  static constexpr std::size_t kOutputHighWater = std::size_t{64} << 10;
  static constexpr std::size_t kMostOutstanding = 512;

  bool await_catch_up();
  void go_away();
  void come_back();

  Loop* loop_;
  bool has_caught_up_ = false;
  /// The outcome of that.
  std::optional<engine::Error> lag_;
};

/// What a session keeps of its requests in the KeyRunner's hands. Unlike std::deque, it allocates
/// nothing once it is warm.
template <typename Request>
class Waiting {
 public:
  void push(Request request) { requests_.push_back(std::move(request)); }
  Request pop() {
    Request oldest = std::move(requests_[next_]);
    if (++next_ == requests_.size()) {
      requests_.clear();
      next_ = 0;
    }
    return oldest;
  }

 private:
  std::vector<Request> requests_;
  std::size_t next_ = 0;
};

/// The refusal for when --max-buffered is used up.
engine::Error buffers_are_full();

using SessionFactory = std::function<std::unique_ptr<Session>(Loop&, Transport&)>;

}  // namespace bloomgate::net
