#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "service/engine/error.h"
#include "service/http/request.h"

namespace bloomgate::http {

inline constexpr std::string_view kJsonType = "application/json";

/// What a reply must know of its request.
struct Framing {
  Framing() = default;
  explicit Framing(const Request& request)
      : is_head(request.method == "HEAD"),
        is_http10(request.is_http10),
        keep_alive(request.keep_alive) {}

  bool is_head = false;
  bool is_http10 = false;
  bool keep_alive = false;
};

/// Gives a body piece by piece, and then an empty one. It may block and throw.
using BodyStream = std::function<std::string_view()>;

struct Response {
  int status = 200;
  std::string_view content_type = kJsonType;
  std::string body;
  /// Whole lines, each with its CRLF.
  std::string headers;
  /// In place of `body`.
  BodyStream stream;
};

/// The RFC 9457 problem document for a refusal, with its status.
Response problem(const engine::Error& refusal);

void write_response(std::string& out, const Framing& framing, const Response& response);
/// For each piece of a Response::stream. HTTP/1.0 has no chunks, so there the connection must
/// close.
void write_piece(std::string& out, const Framing& framing, std::string_view piece);

/// Writes the head of a 200 reply and returns room for its body, which the caller fills. Eight more
/// bytes may be overwritten behind it, until finish_body().
char* begin_body(std::string& out, const Framing& framing, std::string_view content_type,
                 std::string_view headers, std::size_t body_bytes);
void finish_body(std::string& out, const Framing& framing, std::size_t body_bytes);

/// A cached "absent" would be a false negative.
inline constexpr std::string_view kNoStore = "Cache-Control: no-store\r\n";

}  // namespace bloomgate::http
