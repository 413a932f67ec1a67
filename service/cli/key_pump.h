#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "service/cli/key_reader.h"
#include "service/cli/remote.h"

// Moves keys from the input, through a filter, to a command.
namespace bloomgate::cli {

/// 1 or 0 for each key.
using KeyAnswers = std::vector<std::uint8_t>;

/// A filter that answers one batch at a time.
class Answerer {
 public:
  virtual ~Answerer() = default;

  /// Leaves failures to answers(). The batch lives until then.
  virtual void ask(const KeyLines& batch) = 0;
  virtual KeyAnswers answers() = 0;
};

/// An add, a check or a remove on the server. One that changes the filter is applied once, however
/// often it has to be sent.
class RemoteAnswerer final : public Answerer {
 public:
  enum class Effect : bool { kReads, kChanges };

  RemoteAnswerer(Remote& remote, std::string target, Effect effect);

  void ask(const KeyLines& batch) override;
  /// What it throws says how far the changes got.
  KeyAnswers answers() override;

 private:
  Remote* remote_;
  std::string target_;
  Effect effect_;
  const KeyLines* batch_ = nullptr;
  bool has_answered_ = false;
};

struct KeyConsumer {
  /// For the progress display.
  std::string label;
  std::function<void(const KeyLines&, const KeyAnswers&)> take;
  /// Asked before each batch goes to the filter. One that has gone there is still taken.
  std::function<bool()> wants_more = [] { return true; };
  /// Ends the work at once, also while the input is silent. Only for a command that changes
  /// nothing.
  std::function<bool()> has_enough = [] { return false; };
};

/// Goes on until the input ends, the consumer has enough or an interrupt is noted. While the filter
/// works on one batch, the one before is taken and the one after is read. Only one is with the
/// filter at a time, so the first of two equal keys is the new one.
///
/// Throws at a line that cannot be read, after all before it were taken.
void pump_keys(KeyReader& reader, Answerer& filter, const KeyConsumer& consumer);

/// Appends the lines whose answer is `wanted`, made printable if they are for a terminal.
void select_lines(const KeyLines& batch, const KeyAnswers& answers, bool wanted, std::string& out);

}  // namespace bloomgate::cli
