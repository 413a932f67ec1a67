#include "service/cli/key_pump.h"

#include <unistd.h>

#include <array>
#include <utility>

#include <fmt/format.h>

#include "service/cli/interrupt.h"
#include "service/cli/progress.h"
#include "service/cli/terminal.h"
#include "service/engine/random.h"

namespace bloomgate::cli {
namespace {

using namespace std::chrono_literals;

std::string idempotency_header() {
  const auto random = engine::secure_random<std::array<std::uint64_t, 2>>();
  return fmt::format("Idempotency-Key: {:016x}{:016x}\r\n", random[0], random[1]);
}

KeyAnswers parse_answers(std::string_view body, std::size_t count) {
  KeyAnswers answers(count);
  bool is_sound = body.size() == 2 * count;
  for (std::size_t i = 0; is_sound && i < count; ++i) {
    answers[i] = static_cast<std::uint8_t>(body[2 * i] - '0');
    is_sound = answers[i] <= 1 && body[2 * i + 1] == '\n';
  }
  if (!is_sound) throw std::runtime_error("the reply does not have a 1 or a 0 for each key");
  return answers;
}

// Once the reader has given its last key.
void conclude(const KeyReader& reader, Answerer& filter, std::uint64_t keys) {
  if (!reader.problem().empty()) {
    throw std::runtime_error(reader.problem() + (keys > 0 ? ". The lines before it are done" : ""));
  }
  if (keys > 0) return;
  // A wrong name or address is an error for an empty input too.
  const KeyLines none;
  filter.ask(none);
  filter.answers();
}

}  // namespace

RemoteAnswerer::RemoteAnswerer(Remote& remote, std::string target, Effect effect)
    : remote_(&remote), target_(std::move(target)), effect_(effect) {}

void RemoteAnswerer::ask(const KeyLines& batch) {
  batch_ = &batch;
  // Without the parameter, the server rejects a batch that has the form of a JSON request.
  std::string headers = "Content-Type: text/plain; keys=lines\r\n";
  if (effect_ == Effect::kChanges) headers += idempotency_header();
  remote_->begin({.method = "POST", .target = target_, .headers = headers, .body = batch.text});
}

KeyAnswers RemoteAnswerer::answers() {
  try {
    KeyAnswers answers = parse_answers(remote_->finish().body, batch_->size());
    has_answered_ = true;
    return answers;
  } catch (const std::runtime_error& error) {
    if (effect_ == Effect::kReads || batch_->size() == 0) throw;
    if (remote_->is_in_doubt()) {
      throw std::runtime_error(fmt::format("{}. The filter may or may not have got lines {} to {}",
                                           error.what(), batch_->first_line, batch_->last_line));
    }
    if (!has_answered_) throw;
    throw std::runtime_error(fmt::format("{}. The filter got the lines before line {}",
                                         error.what(), batch_->first_line));
  }
}

void pump_keys(KeyReader& reader, Answerer& filter, const KeyConsumer& consumer) {
  Progress progress(reader.is_typed() ? "" : consumer.label, reader.total_bytes());
  std::array<KeyLines, 2> batches;
  KeyLines* asked = nullptr;
  std::uint64_t keys = 0;
  bool is_stopped = false;
  while (asked != nullptr || !(is_stopped || reader.is_done())) {
    KeyLines& next = batches[asked == batches.data() ? 1 : 0];
    // Answers must not wait for a slow input.
    const bool has_next = !is_stopped && reader.read(next, asked != nullptr ? 0ms : 100ms);
    const KeyAnswers answers = asked != nullptr ? filter.answers() : KeyAnswers();
    is_stopped = is_stopped || is_interrupted() || (has_next && !consumer.wants_more());
    const bool asks = has_next && !is_stopped;
    if (asks) filter.ask(next);
    if (asked != nullptr) {
      consumer.take(*asked, answers);
      progress.update(reader.bytes_read(), keys += asked->size());
    }
    asked = asks ? &next : nullptr;
    if (consumer.has_enough()) return;
  }
  if (!is_stopped) conclude(reader, filter, keys);
}

void select_lines(const KeyLines& batch, const KeyAnswers& answers, bool wanted, std::string& out) {
  const bool is_for_terminal = ::isatty(STDOUT_FILENO) == 1;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if ((answers[i] != 0) != wanted) continue;
    const std::string_view line = batch.line(i);
    if (is_for_terminal) {
      out.append(printable(line.substr(0, line.size() - 1))).push_back('\n');
    } else {
      out += line;
    }
  }
}

}  // namespace bloomgate::cli
