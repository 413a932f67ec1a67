#include "service/http/response.h"

#include <algorithm>
#include <array>
#include <ctime>

#include <boost/beast/http/status.hpp>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace bloomgate::http {
namespace {

using engine::Code;

constexpr std::size_t kSlackBytes = 8;

int status_of(Code code) {
  switch (code) {
    case Code::kInvalid:
      return 400;
    case Code::kUnauthenticated:
      return 401;
    case Code::kForbidden:
      return 403;
    case Code::kNotFound:
      return 404;
    case Code::kMethodNotAllowed:
      return 405;
    case Code::kTimeout:
      return 408;
    case Code::kConflict:
      return 409;
    case Code::kTooLarge:
      return 413;
    case Code::kUnsupportedEncoding:
      return 415;
    case Code::kKeyReused:
      return 422;
    case Code::kHeaderTooLarge:
      return 431;
    case Code::kInternal:
      break;
    case Code::kLoading:
    case Code::kOverloaded:
    case Code::kDamaged:
    case Code::kStorageFailed:
    case Code::kUnavailable:
    case Code::kUnconfirmed:
      return 503;
    case Code::kFilterFull:
    case Code::kOutOfMemory:
    case Code::kDiskFull:
      return 507;
  }
  return 500;
}

std::string_view reason_of(int status) {
  return obsolete_reason(static_cast<boost::beast::http::status>(status));
}

std::string_view connection_header(const Framing& framing) {
  if (!framing.keep_alive) return "Connection: close\r\n";
  return framing.is_http10 ? "Connection: keep-alive\r\n" : "";
}

// The whole header line, valid until this thread's next call. It is formatted once a second.
std::string_view get_date_header() {
  constexpr std::size_t kBytes = std::string_view("Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n").size();
  thread_local std::array<char, kBytes> header{};
  thread_local std::time_t header_time = -1;
  if (const std::time_t now = std::time(nullptr); now != header_time) {
    fmt::format_to_n(header.data(), header.size(), "Date: {:%a, %d %b %Y %H:%M:%S} GMT\r\n",
                     fmt::gmtime(now));
    header_time = now;
  }
  return {header.data(), header.size()};
}

// Appends the pieces and `room` more bytes, and returns where those start.
template <typename... Pieces>
char* append(std::string& out, std::size_t room, const Pieces&... pieces) {
  const std::size_t start = out.size();
  out.resize(start + (std::string_view(pieces).size() + ...) + room);
  char* end = &out[start];
  ((end = std::ranges::copy(std::string_view(pieces), end).out), ...);
  return end;
}

}  // namespace

Response problem(const engine::Error& refusal) {
  const Code code = refusal.code();
  Response response{.status = status_of(code), .content_type = "application/problem+json"};
  const nlohmann::ordered_json document{
      {"type", "about:blank"},
      {"title", reason_of(response.status)},
      {"status", response.status},
      {"code", engine::kCodeNames.at(static_cast<std::size_t>(code))},
      {"detail", refusal.what()}};
  response.body = document.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  if (code == Code::kLoading || code == Code::kOverloaded || code == Code::kUnavailable)
    response.headers = "Retry-After: 1\r\n";
  if (code == Code::kUnauthenticated) response.headers = "WWW-Authenticate: Bearer\r\n";
  if (code == Code::kUnsupportedEncoding) response.headers = "Accept-Encoding: identity\r\n";
  return response;
}

void write_response(std::string& out, const Framing& framing, const Response& response) {
  const auto end = std::back_inserter(out);
  const bool ends_by_closing = response.stream && framing.is_http10 && !framing.is_head;
  fmt::format_to(end, "HTTP/1.1 {} {}\r\n{}{}{}{}", response.status, reason_of(response.status),
                 get_date_header(), connection_header(ends_by_closing ? Framing() : framing),
                 kNoStore, response.headers);
  if (response.status != 204 && response.status != 304) {
    fmt::format_to(end, "Content-Type: {}\r\nX-Content-Type-Options: nosniff\r\n",
                   response.content_type);
    if (!response.stream) fmt::format_to(end, "Content-Length: {}\r\n", response.body.size());
    if (response.stream && !framing.is_http10) out += "Transfer-Encoding: chunked\r\n";
  }
  out += "\r\n";
  if (!framing.is_head) out += response.body;
}

void write_piece(std::string& out, const Framing& framing, std::string_view piece) {
  if (framing.is_http10) {
    append(out, 0, piece);
  } else {
    append(out, 0, fmt::format("{:x}\r\n", piece.size()), piece, "\r\n");
  }
}

char* begin_body(std::string& out, const Framing& framing, std::string_view content_type,
                 std::string_view headers, std::size_t body_bytes) {
  using namespace std::string_view_literals;
  const fmt::format_int length(body_bytes);
  return append(out, body_bytes + kSlackBytes, "HTTP/1.1 200 OK\r\n"sv, get_date_header(),
                connection_header(framing), headers, "Content-Type: "sv, content_type,
                "\r\nContent-Length: "sv, std::string_view(length.data(), length.size()),
                "\r\n\r\n"sv);
}

void finish_body(std::string& out, const Framing& framing, std::size_t body_bytes) {
  out.resize(out.size() - kSlackBytes - (framing.is_head ? body_bytes : 0));
}

}  // namespace bloomgate::http
