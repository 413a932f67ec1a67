#include "service/http/session.h"

#include <optional>
#include <utility>

#include <spdlog/spdlog.h>

#include "service/http/key_call.h"
#include "service/http/key_reply.h"
#include "service/http/url.h"
#include "service/net/key_runner.h"

namespace bloomgate::http {
namespace {

net::Lane get_lane(Place place) {
  if (place == Place::kMonitoringLane) return net::Lane::kMonitoring;
  return place == Place::kSlowLane ? net::Lane::kSlow : net::Lane::kGeneral;
}

using engine::Code;
using engine::Error;
using monitor::Operation;
using Progress = RequestReader::Progress;

// An upload is handed on in pieces of at least this size.
constexpr std::size_t kUploadPieceBytes = std::size_t{400} << 10;

class HttpSession final : public net::Session {
 public:
  HttpSession(net::Loop& loop, net::Transport& connection, const Services& services,
              ListenerTraits listener)
      : Session(loop, connection), admission_(services, listener) {}

  void refuse_connection(const Error& reason) override { reply(Operation::kOther, {}, reason); }

 private:
  void note_failure() override { refusal_ = Error::current(); }

  void on_answers(std::span<const std::uint8_t> answers) override {
    const KeyReply reply = waiting_.pop();
    reply.write(output, answers);
    note_reply(reply.operation, reply.framing, reply.operation != Operation::kCheck);
  }

  void on_refusal(const Error& refusal) override {
    const KeyReply waiting = waiting_.pop();
    reply(waiting.operation, waiting.framing, refusal);
  }

  [[nodiscard]] const Request& request() const { return reader_.request(); }
  [[nodiscard]] const Route& route() const { return *admission_.route(); }
  [[nodiscard]] Call call() const { return admission_.call(request()); }

  [[nodiscard]] Framing framing() const {
    Framing framing(request());
    framing.keep_alive = framing.keep_alive && is_whole_ && !is_draining;
    return framing;
  }

  Step take_step() override {
    if (refusal_) {
      if (settle()) refuse_if_failed();
      return Step::kGoOn;
    }
    if (stream_) return send_piece();
    const Progress progress = reader_.read(input);
    is_whole_ = progress == Progress::kWhole;
    if (is_whole_) return dispatch();
    if (progress == Progress::kHead) await_body();
    if (is_uploading_ && (!receiver_ || reader_.body_so_far(input).size() >= kUploadPieceBytes)) {
      return receive_piece();
    }
    return progress == Progress::kHead ? Step::kGoOn : Step::kNeedsInput;
  }

  // A body that would draw on the buffers' budget is refused before it does. A small one is read
  // first, which keeps the connection usable.
  void await_body() {
    const Request& head = request();
    if (!head.expects_continue && !head.is_chunked &&
        head.announced_bytes <= net::InputBuffer::kFreeBytes / 2) {
      return;
    }
    admission_.admit(head);
    is_uploading_ = route().receiver != nullptr;
    reader_.limit_chunked_body(route().most_body_bytes());
    if (is_uploading_) return;
    if (head.announced_bytes > input.largest()) {
      throw too_large_for_buffers(head.announced_bytes, loop().buffers());
    }
    // Otherwise it would have to wait behind earlier replies, and clients go on without it.
    if (settle()) invite_body();
  }

  void invite_body() {
    if (request().expects_continue && !request().is_http10)
      output += "HTTP/1.1 100 Continue\r\n\r\n";
  }

  Step dispatch() {
    admission_.admit(request());
    if (loop().is_in_cluster() && needs_cluster() && !catch_up()) return Step::kWaits;
    const bool has_keys = route().operation != Operation::kOther;
    if (has_keys && can_join_run(request(), route().operation) && join_run()) return Step::kGoOn;
    if (route().place == Place::kNetworkThread) {
      if (!settle()) return Step::kWaits;
      answer(framing());
      finish_answer(framing());
      return Step::kGoOn;
    }
    if (!may_leave_thread()) return Step::kWaits;
    leave_thread(
        get_lane(route().place), [this, framing = framing()] { answer(framing); },
        [this, framing = framing()] { finish_answer(framing); });
    return Step::kGoOn;
  }

  [[nodiscard]] bool needs_cluster() const {
    if (route().operation == Operation::kCheck) return !allows_local_answer(call().query);
    return route().path.starts_with("/v1/filters");
  }

  // False if the request has to create its filter first, or to wait.
  bool join_run() {
    const Operation operation = route().operation;
    const Call keys = call();
    net::KeyRunner& runner = loop().keys();
    // A run is of one kind of edit, and the body says which. It is most likely the last one.
    for (;;) {
      engine::KeyEdit& edit = last_edits_[static_cast<std::size_t>(operation)];
      engine::KeyBatch* batch = runner.begin(operation, keys.name, edit);
      if (is_away || (batch == nullptr && operation == Operation::kAdd)) return false;
      if (batch == nullptr) throw keys.services.engine->not_found(keys.name);
      try {
        KeyForm form = read_keys(keys.request, keys.query, operation, *batch);
        if (std::exchange(edit, form.edit) == form.edit) {
          waiting_.push({operation, framing(), std::move(form)});
          break;
        }
      } catch (...) {
        runner.abandon();
        throw;
      }
      runner.abandon();
    }
    is_closing = !framing().keep_alive;
    finish_request();
    runner.submit(*this);
    return true;
  }

  void answer(const Framing& framing) {
    if (route().operation != Operation::kOther) {
      return run_key_call(call(), route().operation, framing, loop().buffers(), output);
    }
    if (!route().takes_query) parse_query(call().query, {});
    if (route().receiver != nullptr) hand_to_receiver(request().body);
    Response response =
        receiver_ ? std::exchange(receiver_, {})->finish() : route().handler(call());
    write_response(output, framing, response);
    if (!framing.is_head) stream_ = std::move(response.stream);
  }

  void finish_answer(Framing framing) {
    const Operation operation = route().operation;
    const bool changes = route().method != "GET" && operation != Operation::kCheck;
    stream_framing_ = framing;
    framing.keep_alive = framing.keep_alive || stream_;
    note_reply(operation, framing, changes);
    finish_request();
  }

  void hand_to_receiver(std::string_view bytes) {
    if (!receiver_) receiver_ = route().receiver(call());
    receiver_->take(bytes);
  }

  Step receive_piece() {
    if ((!receiver_ && !catch_up()) || !may_leave_thread()) return Step::kWaits;
    leave_thread(
        net::Lane::kGeneral, [this] { hand_to_receiver(reader_.body_so_far(input)); },
        [this, is_first = !receiver_] {
          reader_.drop_body_so_far(input);
          if (is_first) invite_body();
        });
    return Step::kGoOn;
  }

  Step send_piece() {
    if (!may_leave_thread()) return Step::kWaits;
    const auto produce = [this] {
      const std::string_view piece = stream_();
      write_piece(output, stream_framing_, piece);
      if (piece.empty()) stream_ = nullptr;
    };
    leave_thread(net::Lane::kGeneral, produce, [this] {
      is_closing = !stream_ && (!stream_framing_.keep_alive || stream_framing_.is_http10);
    });
    return Step::kGoOn;
  }

  bool refuse_if_failed() override {
    if (!refusal_) return false;
    const Error refusal = std::exchange(refusal_, std::nullopt).value();
    if (std::exchange(stream_, nullptr)) {
      // The status has gone out. A body that stops short is all that is left to say it with.
      spdlog::warn("a reply was cut short: {}", refusal.what());
      is_closing = true;
      return true;
    }
    reply(admission_.route() != nullptr ? route().operation : Operation::kOther,
          is_whole_ ? framing() : Framing(), refusal);
    receiver_.reset();
    if (is_whole_) finish_request();
    return true;
  }

  void reply(Operation operation, const Framing& framing, const Error& refusal) {
    if (refusal.code() == Code::kInternal) spdlog::error("{}", config::quote(refusal.what()));
    Response response = problem(refusal);
    if (refusal.code() == Code::kMethodNotAllowed) {
      response.headers += "Allow: " + admission_.allowed_methods() + "\r\n";
    }
    write_response(output, framing, response);
    monitor::count_error(refusal.code());
    note_reply(operation, framing, false);
  }

  void note_reply(Operation operation, const Framing& framing, bool acknowledges_change) {
    Session::note_reply(operation, acknowledges_change);
    is_closing = is_closing || !framing.keep_alive;
  }

  void finish_request() {
    reader_.finish(input);
    admission_.reset();
    is_whole_ = is_uploading_ = false;
  }

  RequestReader reader_;
  Admission admission_;

  // The present request.
  bool is_whole_ = false;
  bool is_uploading_ = false;
  std::unique_ptr<BodyReceiver> receiver_;
  /// It waits here until the replies before it are written.
  std::optional<Error> refusal_;
  /// The rest of its reply.
  BodyStream stream_;
  Framing stream_framing_;

  net::Waiting<KeyReply> waiting_;
  std::array<engine::KeyEdit, monitor::kOperations> last_edits_{};
};

}  // namespace

net::SessionFactory session_factory(const Services& services, ListenerTraits listener) {
  return [&services, listener](net::Loop& loop, net::Transport& transport) {
    return std::make_unique<HttpSession>(loop, transport, services, listener);
  };
}

}  // namespace bloomgate::http
