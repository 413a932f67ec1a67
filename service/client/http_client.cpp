#include "service/client/http_client.h"

#include <array>
#include <utility>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <fmt/format.h>

namespace bloomgate::client {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;

constexpr std::size_t kPieceBytes = std::size_t{64} << 10;
constexpr std::size_t kMostBodyBytes = std::size_t{64} << 20;
constexpr unsigned kContinue = 100;

// Parses one reply, and hands its body to where the request wants it.
class ReplyParser {
 public:
  explicit ReplyParser(const Request& request) : request_(&request) {
    parser_.header_limit(kPieceBytes);
    parser_.body_limit(UINT64_MAX);
  }

  [[nodiscard]] bool is_done() const {
    return parser_.is_done() || (request_->wants_only_status && parser_.is_header_done());
  }
  [[nodiscard]] bool keeps_alive() const { return parser_.is_done() && parser_.keep_alive(); }
  Response take_response() {
    response_.etag = std::string(parser_.get()[http::field::etag]);
    return std::move(response_);
  }

  // Takes what it can from the front of `input`. False if it needs more.
  bool put(std::string& input) {
    if (input.empty()) return false;
    std::array<char, kPieceBytes> piece;
    auto& body = parser_.get().body();
    body.data = piece.data();
    body.size = piece.size();
    error_code error;
    input.erase(0, parser_.put(boost::asio::const_buffer(input.data(), input.size()), error));
    if (parser_.is_header_done()) response_.status = parser_.get().result_int();
    deliver({piece.data(), piece.size() - body.size});
    if (error == http::error::need_more && input.size() <= kPieceBytes) return false;
    if (error && error != http::error::need_buffer) {
      throw TransportError("the reply is not HTTP: " + error.message());
    }
    return true;
  }

  void put_end() {
    if (!parser_.got_some()) throw TransportError("the connection closed without a reply");
    error_code error;
    if (parser_.is_header_done()) parser_.put_eof(error);
    if (error || !parser_.is_done()) throw TransportError("the reply was cut short");
  }

 private:
  void deliver(std::string_view piece) {
    if (piece.empty()) return;
    if (request_->download && response_.is_success()) return request_->download(piece);
    if (response_.body.size() + piece.size() > kMostBodyBytes) {
      throw TransportError("the reply is too long");
    }
    response_.body += piece;
  }

  const Request* request_;
  http::response_parser<http::buffer_body> parser_;
  Response response_;
};

}  // namespace

HttpClient::HttpClient(Url url, Options options)
    : url_(std::move(url)), options_(std::move(options)) {}

Response HttpClient::call(const Request& request) {
  send(request);
  return receive(request);
}

void HttpClient::send(const Request& request) {
  if (!std::exchange(is_reusable_, false) || !stream_->is_quiet()) {
    stream_.reset();
    input_.clear();
    stream_ = std::make_unique<Stream>(url_, options_);
    has_ever_connected_ = true;
  }
  stream_->set_timeout(options_.timeout);
  // A server that refuses may close before it has read all. receive() then finds its reason.
  is_request_whole_ =
      stream_->write(head_of(request)) && !request.upload && stream_->write(request.body);
}

Response HttpClient::receive(const Request& request) {
  stream_->set_timeout(request.timeout.value_or(options_.timeout));
  Response response = read_reply(request);
  for (bool may_upload = bool(request.upload); response.status < 200;
       response = read_reply(request)) {
    if (response.status == kContinue && std::exchange(may_upload, false)) {
      is_request_whole_ = send_upload(request);
    }
  }
  is_reusable_ = is_request_whole_ && may_keep_alive_ && input_.empty();
  return response;
}

std::string HttpClient::head_of(const Request& request) const {
  std::string head =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: bloomgate/{}\r\n{}", request.method,
                  request.target, url_.host_header, BLOOMGATE_VERSION, request.headers);
  if (!url_.authorization.empty()) head += "Authorization: " + url_.authorization + "\r\n";
  if (request.upload) head += "Expect: 100-continue\r\n";
  if (request.upload && !request.upload_bytes) {
    head += "Transfer-Encoding: chunked\r\n";
  } else if (request.method != "GET") {
    head +=
        fmt::format("Content-Length: {}\r\n", request.upload_bytes.value_or(request.body.size()));
  }
  return head + "\r\n";
}

bool HttpClient::send_upload(const Request& request) {
  for (std::uint64_t sent = 0;;) {
    const std::string_view piece = request.upload();
    sent += piece.size();
    if (const auto promised = request.upload_bytes;
        promised && (piece.empty() ? sent < *promised : sent > *promised)) {
      throw std::runtime_error("the upload changed its size while it was sent");
    }
    const bool is_written = request.upload_bytes
                                ? stream_->write(piece)
                                : stream_->write(fmt::format("{:x}\r\n", piece.size())) &&
                                      stream_->write(piece) && stream_->write("\r\n");
    if (!is_written || piece.empty()) return is_written;
  }
}

Response HttpClient::read_reply(const Request& request) {
  ReplyParser parser(request);
  while (!parser.is_done()) {
    if (!parser.put(input_) && !read_more()) parser.put_end();
  }
  may_keep_alive_ = parser.keeps_alive();
  return parser.take_response();
}

bool HttpClient::read_more() {
  std::array<char, kPieceBytes> buffer;
  const std::size_t bytes = stream_->read(buffer);
  input_.append(buffer.data(), bytes);
  return bytes > 0;
}

}  // namespace bloomgate::client
