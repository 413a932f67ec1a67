#include "service/net/connection.h"

#include <unistd.h>

#include <new>
#include <tuple>
#include <utility>

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

namespace bloomgate::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using engine::Code;
using namespace std::chrono_literals;

// With a concrete executor: the default, type-erased one costs time in every operation.
using Socket =
    asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

// A transfer earns more time as it goes, so a slow link finishes and a trickle does not.
constexpr std::chrono::nanoseconds kTimePerByte = std::chrono::nanoseconds(1s) / (64 << 10);
constexpr std::chrono::milliseconds kDefaultIdleTimeout = 5min;
constexpr auto kLingerTime = 5s;
constexpr auto kRefusedLingerTime = 250ms;
// Stopping, an idle connection waits this long for a request that is already on its way.
constexpr auto kDrainGrace = 50ms;
// Beside more than this, the cost of a system call is slight.
constexpr std::size_t kShortInputBytes = 1024;
constexpr std::size_t kFreeOutputBytes = InputBuffer::kFreeBytes;
constexpr std::size_t kMostUnsentBytes = std::size_t{64} << 20;

// Reads requests, lets the session answer them, writes the replies, and only then reads again. So
// a client that does not read its replies cannot make them pile up, unless its protocol needs that.
class Connection final : public Transport,
                         public Watched,
                         public std::enable_shared_from_this<Connection> {
 public:
  Connection(EventLoop& loop, Socket socket, const Accepted& accepted)
      : loop_(&loop),
        options_(&loop.shared().options),
        seat_(accepted.seat),
        socket_(std::move(socket)),
        session_((*accepted.make_session)(loop, *this)),
        output_memory_(loop.buffers()) {
    loop.watch(*this);
  }

  ~Connection() override { loop_->forget(*this); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void start_plain(const std::string& refusal) {
    if (!refusal.empty()) {
      session_->refuse_connection({Code::kOverloaded, refusal});
      linger_time_ = kRefusedLingerTime;
    }
    resume();
  }

  void start_tls(Tls::Context context) {
    tls_context_ = std::move(context);
    tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, *tls_context_);
    enter(Phase::kHandshaking, Clock::now() + options_->read_timeout);
    tls_->async_handshake(asio::ssl::stream_base::server, then(&Connection::resume));
  }

  std::shared_ptr<void> hold() override { return shared_from_this(); }

  void resume() override {
    try {
      while (phase_ == Phase::kWorking && take_step()) {
      }
    } catch (const std::bad_alloc&) {
      session_->is_broken = true;
      // The run must not outlive a session that it is to answer.
      loop_->keys().flush();
    }
    if (!session_->is_broken) return;
    enter(Phase::kClosing);
    close();
  }

  void check_deadline(Clock::time_point now) override {
    if (!sending_.empty()) return now < write_deadline_ ? void() : close();
    if (now < deadline_) return;
    if (may_stay_idle()) return enter(Phase::kReading, now + get_idle_interval());
    deadline_ = Clock::time_point::max();
    has_timed_out_ = phase_ == Phase::kReading && is_mid_request_;
    if (!has_timed_out_) return close();
    error_code ignored;
    std::ignore = socket_.cancel(ignored);
  }

  void drain() override {
    session_->is_draining = true;
    if (phase_ == Phase::kHandshaking || (phase_ == Phase::kReading && !is_mid_request_)) {
      deadline_ = Clock::now() + kDrainGrace;
    }
  }

 private:
  enum class Phase : std::uint8_t {
    kHandshaking,
    kReading,
    kWorking,
    /// For a sync, or for its turn.
    kWaiting,
    /// Waiting until all replies are sent. In the other phases, some may be on their way.
    kWriting,
    kClosing,
  };

  void enter(Phase phase, Clock::time_point deadline = Clock::time_point::max()) {
    phase_ = phase;
    deadline_ = deadline;
  }

  // After this time without a request, the connection closes unless may_stay_idle().
  [[nodiscard]] std::chrono::milliseconds get_idle_interval() const {
    const std::chrono::milliseconds timeout = options_->idle_timeout.value_or(0ms);
    return timeout > 0ms ? timeout : kDefaultIdleTimeout;
  }

  [[nodiscard]] bool may_stay_idle() const {
    if (phase_ != Phase::kReading || is_mid_request_ || session_->is_draining) return false;
    return options_->idle_timeout ? *options_->idle_timeout == 0ms : session_->may_stay_idle();
  }

  // False while replies are outstanding.
  bool take_step() {
    Session& session = *session_;
    if (session.outstanding == 0 && !needs_input_ && !session.is_closing) {
      needs_input_ = session.handle_input();
      loop_->keys().pause(session);
    }
    if (session.outstanding > 0 || session.is_broken) return false;
    if (std::exchange(session.acknowledges, false)) {
      output_must_arrive_ = true;
      if (options_->after_sync) wait_for_sync();
    } else if (!session.output.empty()) {
      write();
    } else if (session.is_closing) {
      sending_.empty() ? linger() : enter(Phase::kWriting);
    } else if (needs_input_) {
      std::exchange(had_short_input_, false) ? give_way() : read();
    }
    return true;
  }

  // A completion handler that goes on with `step`, or on an error lets the connection go.
  struct Then {
    std::shared_ptr<Connection> self;
    void (Connection::*step)();

    void operator()(const error_code& error, std::size_t /*bytes*/ = 0) const {
      self->enter(error ? Phase::kClosing : Phase::kWorking);
      if (!error) ((*self).*step)();
    }
  };
  Then then(void (Connection::*step)()) { return {shared_from_this(), step}; }

  // Asio tries a read at once, and just behind a reply that finds nothing. By the time the other
  // ready connections are served, the next request has often come, which saves a system call.
  void give_way() {
    enter(Phase::kWaiting);
    asio::post(loop_->io(), [go_on = then(&Connection::resume)] { go_on({}); });
  }

  void read() {
    InputBuffer& input = session_->input;
    const std::span<char> room = input.prepare();
    if (room.empty()) return session_->refuse_connection(buffers_are_full());
    const bool was_mid_request = std::exchange(is_mid_request_, !input.empty());
    if (!is_mid_request_) {
      read_deadline_ = now_ + (session_->is_draining ? kDrainGrace : get_idle_interval());
    } else if (!was_mid_request) {
      read_deadline_ = now_ + options_->read_timeout;
    }
    enter(Phase::kReading, read_deadline_);
    auto on_read = [self = shared_from_this()](const error_code& error, std::size_t bytes) {
      self->finish_read(error, bytes);
    };
    const auto buffer = asio::buffer(room.data(), room.size());
    if (tls_) return tls_->async_read_some(buffer, std::move(on_read));
    socket_.async_read_some(buffer, std::move(on_read));
  }

  void finish_read(const error_code& error, std::size_t bytes) {
    now_ = Clock::now();
    enter(Phase::kWorking);
    if (has_timed_out_) {
      session_->refuse_connection(
          {Code::kTimeout,
           "the request arrived too slowly; send it faster or raise --read-timeout"});
    } else if (error) {
      return enter(Phase::kClosing);
    }
    session_->input.commit(bytes);
    session_->note_input();
    // Time saved by a quick start is no excuse for a stall later.
    read_deadline_ = std::min<Clock::time_point>(read_deadline_ + kTimePerByte * bytes,
                                                 now_ + options_->read_timeout);
    write_deadline_ = std::max(write_deadline_, now_ + options_->write_timeout);
    needs_input_ = false;
    had_short_input_ = bytes <= kShortInputBytes;
    resume();
    loop_->keys().end_long_turn();
  }

  void wait_for_sync() {
    enter(Phase::kWaiting);
    loop_->after_sync([go_on = then(&Connection::resume)](const auto& /*refusal*/) { go_on({}); });
  }

  void count_replies() {
    const Clock::time_point received = std::exchange(now_, Clock::now());
    for (std::size_t operation = 0; operation < monitor::kOperations; ++operation) {
      const std::uint32_t count = std::exchange(session_->replies[operation], 0);
      if (count == 0) continue;
      monitor::count_requests(static_cast<monitor::Operation>(operation), count, now_ - received);
      is_mid_request_ = false;
    }
  }

  void write() {
    count_replies();
    std::string& output = session_->output;
    const bool must_arrive = std::exchange(output_must_arrive_, false);
    // Nearly every reply fits the socket's buffer, and then needs no trip through the reactor.
    if (!tls_ && sending_.empty()) {
      error_code error;
      output.erase(0, socket_.write_some(asio::buffer(output), error));
      if (error && error != asio::error::would_block) return enter(Phase::kClosing);
    }
    if (!output.empty()) write_later(must_arrive);
    empty(output);
  }

  void write_later(bool must_arrive) {
    std::string& output = session_->output;
    const std::size_t unsent = sending_.size() + backlog_.size() + output.size();
    const std::size_t held = std::max(unsent, kFreeOutputBytes) - kFreeOutputBytes;
    const bool fits = output_memory_.try_resize(held);
    // Dropping the answers of an add would lose them for good; they are small for their request.
    if (!fits && !must_arrive) {
      monitor::count_error(Code::kOverloaded);
      return enter(Phase::kClosing);
    }
    output_memory_.resize(held);
    backlog_.empty() ? backlog_.swap(output) : void(backlog_ += output);
    if (sending_.empty()) send_backlog();
    if (!session_->reads_while_writing || !fits || unsent > kMostUnsentBytes)
      enter(Phase::kWriting);
  }

  void send_backlog() {
    sending_.swap(backlog_);
    write_deadline_ = Clock::now() + options_->write_timeout + kTimePerByte * sending_.size();
    auto on_sent = [self = shared_from_this()](const error_code& error, std::size_t /*bytes*/) {
      error ? self->close() : self->finish_send();
    };
    if (tls_) return asio::async_write(*tls_, asio::buffer(sending_), std::move(on_sent));
    asio::async_write(socket_, asio::buffer(sending_), std::move(on_sent));
  }

  void finish_send() {
    empty(sending_);
    output_memory_.resize(std::min<std::uint64_t>(output_memory_.bytes(), backlog_.size()));
    if (!backlog_.empty()) return send_backlog();
    if (phase_ != Phase::kWriting) return;
    now_ = Clock::now();
    enter(Phase::kWorking);
    resume();
  }

  static void empty(std::string& buffer) {
    buffer.clear();
    if (buffer.capacity() > kFreeOutputBytes) buffer.shrink_to_fit();
  }

  // Pending operations complete with an error.
  void close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  // Closing with unread input resets the connection, which can destroy the last reply before the
  // client has read it. So this side stops sending, and discards until the client closes too.
  void linger() {
    session_->input.consume(session_->input.view().size());
    enter(Phase::kClosing, Clock::now() + (session_->is_draining ? kDrainGrace : linger_time_));
    if (tls_) return tls_->async_shutdown([self = shared_from_this()](auto) { self->discard(); });
    error_code ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    discard();
  }

  void discard() {
    const std::span<char> room = session_->input.prepare();
    if (room.empty()) return;
    socket_.async_read_some(asio::buffer(room.data(), room.size()),
                            [self = shared_from_this()](const error_code& error, std::size_t) {
                              if (!error) self->discard();
                            });
  }

  EventLoop* loop_;
  const ServerOptions* options_;
  std::shared_ptr<Seat> seat_;
  Socket socket_;
  Tls::Context tls_context_;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
  std::unique_ptr<Session> session_;
  /// Replies that the socket is taking, and those that wait behind them.
  std::string sending_;
  std::string backlog_;
  engine::Reservation output_memory_;

  Phase phase_ = Phase::kWorking;
  bool needs_input_ = true;
  bool had_short_input_ = false;
  bool is_mid_request_ = false;
  bool has_timed_out_ = false;
  bool output_must_arrive_ = false;
  /// When the connection last read or wrote.
  Clock::time_point now_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  Clock::time_point read_deadline_;
  Clock::time_point write_deadline_;
  Clock::duration linger_time_ = kLingerTime;
};

}  // namespace

void serve_connection(EventLoop& loop, const Accepted& accepted) {
  Socket socket(loop.io());
  error_code error;
  if (socket.assign({accepted.family, 0}, accepted.descriptor, error)) ::close(accepted.descriptor);
  std::ignore = socket.non_blocking(true, error);
  const auto connection = std::make_shared<Connection>(loop, std::move(socket), accepted);
  const Tls* tls = accepted.family == AF_UNIX ? nullptr : loop.shared().options.tls;
  if (error) return;
  if (tls == nullptr) return connection->start_plain(accepted.refusal);
  // A handshake costs too much to spend on a refusal.
  if (accepted.refusal.empty()) connection->start_tls(tls->context());
}

}  // namespace bloomgate::net
