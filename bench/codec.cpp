#include "bench/codec.h"

#include <charconv>
#include <stdexcept>

#include <fmt/core.h>

namespace bloomgate::bench {

void reject_reply(std::string_view expected, std::string_view reply) {
  constexpr std::size_t kQuotedBytes = 500;
  throw std::runtime_error(
      fmt::format("expected {}, but got:\n{}", expected, reply.substr(0, kQuotedBytes)));
}

std::size_t leading_number(std::string_view text) {
  std::size_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) {
    reject_reply("a number", text);
  }
  return number;
}

}  // namespace bloomgate::bench
