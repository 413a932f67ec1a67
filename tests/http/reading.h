#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "service/engine/error.h"
#include "service/http/request.h"

namespace bloomgate::http {

/// Hands `bytes` to a RequestReader as a connection would, in pieces of the given sizes over and
/// over, and calls `on_request` for each whole request. Returns the refusal, if there is one.
template <typename OnRequest>
std::optional<engine::Code> read_in_pieces(std::string_view bytes,
                                           std::span<const std::size_t> sizes,
                                           OnRequest on_request) {
  engine::Budget budget(2 * kMaxBodyBytes);
  net::InputBuffer input(budget);
  RequestReader reader;
  for (std::size_t turn = 0; !bytes.empty(); ++turn) {
    const std::span<char> room = input.prepare();
    const std::size_t got =
        bytes.copy(room.data(), std::min(room.size(), sizes[turn % sizes.size()]));
    input.commit(got);
    bytes.remove_prefix(got);
    for (auto progress = RequestReader::Progress::kHead;
         progress != RequestReader::Progress::kNeedsMore;) {
      try {
        progress = reader.read(input);
      } catch (const engine::Error& refusal) {
        return refusal.code();
      }
      if (progress != RequestReader::Progress::kWhole) continue;
      on_request(reader.request());
      reader.finish(input);
    }
  }
  return std::nullopt;
}

}  // namespace bloomgate::http
