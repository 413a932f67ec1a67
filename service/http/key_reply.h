#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "service/http/key_request.h"
#include "service/http/response.h"
#include "service/monitor/counters.h"

namespace bloomgate::http {

/// All that is kept of an add, check or remove while it waits for its answers.
struct KeyReply {
  monitor::Operation operation = monitor::Operation::kCheck;
  Framing framing;
  KeyForm form;

  /// Appends the whole response.
  void write(std::string& out, std::span<const std::uint8_t> answers) const;
};

}  // namespace bloomgate::http
