#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "service/engine/budget.h"
#include "service/resp/command.h"
#include "service/resp/reply.h"

namespace bloomgate::resp {

/// MULTI, EXEC and DISCARD for one connection. The commands are kept as they would arrive, and
/// after EXEC the session reads them from here in place of its input.
class Transaction {
 public:
  explicit Transaction(engine::Budget& budget) : memory_(budget) {}

  /// Runs one of the three commands. Throws a Refusal if it is out of place.
  void control(std::string_view name, const Reply& reply);

  [[nodiscard]] bool is_queueing() const { return is_queueing_; }
  /// Throws if there is no room.
  void queue(const Command& command);
  /// A command could not be queued, so none may run.
  void spoil() { is_spoilt_ = is_queueing_; }

  /// The commands that are still to run; empty unless an EXEC is under way.
  [[nodiscard]] std::span<char> pending() {
    return is_queueing_ ? std::span<char>() : std::span(bytes_).subspan(done_);
  }
  void consume(std::size_t bytes);

 private:
  void reset();

  engine::Reservation memory_;
  std::string bytes_;
  std::size_t commands_ = 0;
  std::size_t done_ = 0;
  bool is_queueing_ = false;
  bool is_spoilt_ = false;
};

}  // namespace bloomgate::resp
