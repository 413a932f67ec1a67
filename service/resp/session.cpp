#include "service/resp/session.h"

#include <utility>

#include <fmt/format.h>

#include "service/net/key_runner.h"
#include "service/resp/command_table.h"
#include "service/resp/transaction.h"

namespace bloomgate::resp {
namespace {

using monitor::Operation;
using Progress = CommandReader::Progress;

// Before AUTH, a stranger gets no part of the buffers' budget.
constexpr std::size_t kMaxStrangerBytes = net::InputBuffer::kFreeBytes;

Refusal unknown_command(const Command& command) {
  constexpr std::size_t kEchoed = 128;
  std::string arguments;
  for (std::size_t index = 1; index < command.size() && arguments.size() < kEchoed; ++index) {
    arguments += fmt::format("'{}' ", command[index].substr(0, kEchoed - arguments.size()));
  }
  return Refusal(fmt::format("ERR unknown command '{}'{}{}", command[0].substr(0, kEchoed),
                             arguments.empty() ? "" : ", with args beginning with: ", arguments));
}

class RespSession final : public net::Session {
 public:
  RespSession(net::Loop& loop, net::Transport& connection, Services& services)
      : Session(loop, connection), services_(&services), transaction_(loop.buffers()) {
    client_.id = services.next_client_id++;
    // Clients send a whole pipeline before they read any of its replies.
    reads_while_writing = true;
    takes_partial_answers = true;
  }

  void refuse_connection(const engine::Error& reason) override {
    write_refusal(Operation::kOther, to_refusal(reason));
    is_closing = true;
  }

  // Redis never closes an idle connection by default, and some clients treat a close as fatal.
  bool may_stay_idle() override { return find_grant().role != net::Role::kNone; }

 private:
  const net::Grant& find_grant() {
    return services_->tokens != nullptr ? token_cache_.find(*services_->tokens, client_.token)
                                        : net::Grant::everything();
  }

  void note_failure() override { refusal_ = current_refusal(); }

  void on_answers(std::span<const std::uint8_t> answers) override {
    const KeyCommand& keys = *waiting_.pop();
    keys.write_answers(reply(), answers);
    note_reply(keys.operation, keys.operation != Operation::kCheck);
  }

  void on_refusal(const engine::Error& refusal) override {
    write_refusal(waiting_.pop()->operation, to_refusal(refusal));
  }

  [[nodiscard]] Reply reply() { return {output, client_.is_resp3}; }

  [[nodiscard]] std::span<char> source() {
    return is_from_queue_ ? transaction_.pending() : input.data();
  }

  [[nodiscard]] Call call() {
    return {*services_, loop(), client_, *grant_, reader_.command(source()), reply()};
  }

  Step take_step() override {
    if (refusal_) {
      if (settle()) refuse_if_failed();
      return Step::kGoOn;
    }
    grant_ = &find_grant();
    is_from_queue_ = !transaction_.pending().empty();
    is_whole_ = false;
    const bool is_stranger = grant_->role == net::Role::kNone && !is_from_queue_;
    const Progress progress =
        reader_.read(source(), is_stranger ? kMaxStrangerBytes : kMaxCommandBytes);
    if (progress == Progress::kNeedsMore) {
      // A command does not announce its length, and one that fills the buffer is most likely a
      // batch.
      if (input.view().size() >= net::InputBuffer::kFreeBytes) input.expect(kMaxCommandBytes);
      return Step::kNeedsInput;
    }
    if (progress == Progress::kIsHttp) {
      monitor::count_error(engine::Code::kForbidden);
      is_closing = true;
      return Step::kGoOn;
    }
    is_whole_ = true;
    return dispatch(call());
  }

  Step dispatch(const Call& now) {
    if (now.command.size() == 0) return finish_command();
    const CommandSpec& spec = admit(now.command);
    const bool controls_transaction = spec.handler == nullptr && !spec.keys;
    if (transaction_.is_queueing() && !controls_transaction && spec.name != "quit") {
      if (!settle()) return Step::kWaits;
      transaction_.queue(now.command);
      now.reply.status("QUEUED");
      note_reply(Operation::kOther, false);
      return finish_command();
    }
    if (spec.looks_at_filters() && !catch_up()) return Step::kWaits;
    if (spec.keys) return dispatch_keys(now, spec);
    // In a cluster, even a look at a filter may have to ask other nodes.
    if (spec.lane || (spec.looks_at_filters() && loop().is_in_cluster()))
      return run_elsewhere(spec, spec.handler);
    if (!settle()) return Step::kWaits;
    is_past_queueing_ = true;
    controls_transaction ? transaction_.control(spec.name, now.reply) : spec.handler(now);
    note_reply(Operation::kOther, false);
    is_closing = client_.has_quit;
    return finish_command();
  }

  const CommandSpec& admit(const Command& command) {
    // Most connections repeat one command.
    if (spec_ == nullptr || command[0] != spelling_) {
      spec_ = find_command(command);
      if (spec_ == nullptr) throw unknown_command(command);
      spelling_ = command[0];
    }
    const auto words = static_cast<int>(command.size());
    if (spec_->arity < 0 ? words < -spec_->arity : words != spec_->arity)
      throw wrong_arity(spec_->name);
    grant_->require(spec_->role);
    if (!grant_->prefix.empty()) {
      for (int index = 1; index <= (spec_->last_name < 0 ? words - 1 : spec_->last_name); ++index) {
        grant_->require_filter(command[static_cast<std::size_t>(index)]);
      }
    }
    return *spec_;
  }

  Step dispatch_keys(const Call& now, const CommandSpec& spec) {
    const KeyCommand& keys = *spec.keys;
    const auto read_creation = [&spec](const Command& command) {
      return spec.keys->form == KeyCommand::Form::kInsert
                 ? read_insert(command, spec.keys->family, spec.name)
                 : Creation();
    };
    if (reader_.length() <= net::KeyRunner::kMostRequestBytes) {
      const std::size_t first_key =
          keys.form == KeyCommand::Form::kInsert ? read_creation(now.command).first_key : 2;
      net::KeyRunner& runner = loop().keys();
      engine::KeyBatch* batch = runner.begin(keys.operation, now.command[1], {.edit = keys.edit});
      if (is_away) return Step::kWaits;
      if (batch != nullptr) return join_run(now, keys, first_key, *batch);
      if (keys.operation != Operation::kAdd) {
        keys.answer_for_missing(now);
        note_reply(keys.operation, false);
        return finish_command();
      }
    }
    return run_elsewhere(spec, [&keys, read_creation](const Call& there) {
      keys.run(there, read_creation(there.command));
    });
  }

  Step join_run(const Call& now, const KeyCommand& keys, std::size_t first_key,
                engine::KeyBatch& batch) {
    try {
      keys.push_keys(now.command, first_key, batch);
      waiting_.push(&keys);
    } catch (...) {
      loop().keys().abandon();
      throw;
    }
    finish_command();
    loop().keys().submit(*this);
    return Step::kGoOn;
  }

  Step run_elsewhere(const CommandSpec& spec, std::function<void(const Call&)> work) {
    if (!may_leave_thread()) return Step::kWaits;
    const auto run = [there = call(), work = std::move(work)] { work(there); };
    leave_thread(spec.lane.value_or(net::Lane::kGeneral), run, [this, &spec] {
      note_reply(spec.keys ? spec.keys->operation : Operation::kOther, spec.changes);
      finish_command();
    });
    return Step::kGoOn;
  }

  bool refuse_if_failed() override {
    if (!refusal_) return false;
    write_refusal(Operation::kOther, std::exchange(refusal_, std::nullopt).value());
    if (!is_past_queueing_) transaction_.spoil();
    is_closing = !is_whole_;
    if (is_whole_) finish_command();
    return true;
  }

  void write_refusal(Operation operation, const Refusal& refusal) {
    reply().error(refusal);
    monitor::count_error(refusal.code());
    note_reply(operation, false);
  }

  Step finish_command() {
    const std::size_t length = reader_.finish();
    is_from_queue_ ? transaction_.consume(length) : input.consume(length);
    is_past_queueing_ = false;
    return Step::kGoOn;
  }

  Services* services_;
  Client client_;
  net::Tokens::Cache token_cache_;
  CommandReader reader_;
  Transaction transaction_;

  // The present command.
  const net::Grant* grant_ = nullptr;
  const CommandSpec* spec_ = nullptr;
  std::string spelling_;
  bool is_from_queue_ = false;
  bool is_whole_ = false;
  /// Its failure no longer spoils a transaction.
  bool is_past_queueing_ = false;
  /// It waits here until the replies before it are written.
  std::optional<Refusal> refusal_;

  net::Waiting<const KeyCommand*> waiting_;
};

}  // namespace

net::SessionFactory session_factory(Services& services) {
  return [&services](net::Loop& loop, net::Transport& transport) {
    return std::make_unique<RespSession>(loop, transport, services);
  };
}

}  // namespace bloomgate::resp
