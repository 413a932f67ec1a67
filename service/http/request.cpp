#include "service/http/request.h"

#include <cstring>
#include <utility>

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <fmt/format.h>

#include "config/values.h"
#include "service/engine/error.h"

namespace bloomgate::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::http::field;
using engine::Code;
using engine::Error;
using Text = beast::string_view;

Error head_too_large() {
  return {
      Code::kHeaderTooLarge,
      fmt::format("the request line and headers may have at most {}; POST long keys in the body",
                  config::format_size(kMaxHeadBytes))};
}

// True if the parser needs more; throws if it has failed.
bool needs_more(const error_code& error) {
  if (!error || error == beast::http::error::need_more) return error.failed();
  if (error == beast::http::error::body_limit) throw body_too_large();
  if (error == beast::http::error::header_limit) throw head_too_large();
  throw Error(Code::kInvalid, "this is not a valid HTTP/1.1 request: " + error.message());
}

// Beast's parser, ignoring everything.
class Parser : public beast::http::basic_parser<true> {
 public:
  Parser() {
    header_limit(kMaxHeadBytes);
    body_limit(UINT64_MAX / 2);
  }

  std::size_t feed(std::string_view bytes, error_code& error) {
    return put(boost::asio::buffer(bytes.data(), bytes.size()), error);
  }

 protected:
  // NOLINTBEGIN(readability-named-parameter)
  void on_request_impl(beast::http::verb, Text, Text, int, error_code&) override {}
  void on_response_impl(int, Text, int, error_code&) override {}
  void on_field_impl(field, Text, Text, error_code&) override {}
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(field, Text, Text, error_code&) override {}
#endif
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(Text, error_code&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, error_code&) override { return 0; }
  void on_finish_impl(error_code&) override {}
  // NOLINTEND(readability-named-parameter)
};

class HeadParser final : public Parser {
 public:
  HeadParser(Request& request, std::string_view bytes) : request_(&request), bytes_(bytes) {}

  /// How many Content-Length headers there were, and the last one's value.
  int lengths = 0;
  std::string_view length;

 private:
  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       error_code& /*error*/) override {
    request_->method = method;
    request_->target = target;
    request_->is_http10 = version == 10;
  }

  void on_field_impl(field known, Text name, Text value, error_code& /*error*/) override {
    // Beast joins a folded value in a buffer of its own, which a view must not outlive.
    if (!value.empty() && (std::less()(value.data(), bytes_.data()) ||
                           std::greater()(value.data(), bytes_.data() + bytes_.size()))) {
      throw Error(Code::kInvalid, "the header " + config::quote(name) + " must be on one line");
    }
    switch (known) {
      case field::authorization:
        request_->authorization = value;
        break;
      case field::content_length:
        ++lengths;
        length = value;
        break;
      case field::content_type:
        request_->content_type = value;
        break;
      case field::host:
        request_->host = value;
        break;
      case field::origin:
        request_->origin = value;
        break;
      case field::if_none_match:
        request_->if_none_match = value;
        break;
      case field::expect:
        request_->expects_continue = beast::iequals(value, "100-continue");
        break;
      // Beast would take any other coding for "no body", and read the body as the next request.
      case field::transfer_encoding:
        return require(name, value, "chunked", Code::kInvalid);
      case field::content_encoding:
        if (value.empty()) break;
        return require(name, value, "identity", Code::kUnsupportedEncoding);
      default:
        if (beast::iequals(name, "Sec-Fetch-Site")) request_->fetch_site = value;
        if (beast::iequals(name, "Idempotency-Key")) request_->idempotency_key = value;
    }
  }

  static void require(Text name, Text value, const char* only, Code code) {
    if (beast::iequals(value, only)) return;
    throw Error(code, fmt::format("{} {} is not supported; only {} is", std::string_view(name),
                                  config::quote(value), only));
  }

  Request* request_;
  std::string_view bytes_;
};

}  // namespace

Error body_too_large() {
  return {Code::kTooLarge,
          fmt::format("a request body may have at most {} if it carries keys to add, check or "
                      "remove, and otherwise {}; send smaller batches",
                      config::format_size(kMaxBodyBytes), config::format_size(kMaxPlainBodyBytes))};
}

// Joins the chunks where they lie, right behind the head.
class RequestReader::ChunkParser final : public Parser {
 public:
  ChunkParser() { body_limit(kMaxBodyBytes); }

  char* out = nullptr;

 private:
  std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, Text piece,
                                 error_code& /*error*/) override {
    std::memmove(out, piece.data(), piece.size());
    out += piece.size();
    return piece.size();
  }
};

RequestReader::RequestReader() = default;
RequestReader::~RequestReader() = default;

RequestReader::Progress RequestReader::read(net::InputBuffer& input) {
  if (is_whole_) return Progress::kWhole;
  const bool head_is_new = head_bytes_ == 0;
  if (head_is_new && !read_head(input)) return Progress::kNeedsMore;
  if (head_is_new && chunks_) return Progress::kHead;
  is_whole_ = chunks_ ? read_chunks(input) : input.view().size() >= head_bytes_ + body_bytes_;
  if (!is_whole_) {
    if (!chunks_) input.expect(head_bytes_ + body_bytes_);
    return head_is_new ? Progress::kHead : Progress::kNeedsMore;
  }
  // The input may have moved while the body arrived.
  if (!head_is_new) parse_head(input.view());
  request_.body = body_so_far(input);
  return Progress::kWhole;
}

void RequestReader::finish(net::InputBuffer& input) {
  input.consume(head_bytes_ + body_bytes_);
  searched_ = head_bytes_ = body_bytes_ = 0;
  is_whole_ = false;
  chunks_.reset();
}

void RequestReader::limit_chunked_body(std::uint64_t bytes) {
  if (chunks_) chunks_->body_limit(bytes);
}

std::string_view RequestReader::body_so_far(const net::InputBuffer& input) const {
  return input.view().substr(head_bytes_, body_bytes_);
}

void RequestReader::drop_body_so_far(net::InputBuffer& input) {
  const std::size_t bytes = body_so_far(input).size();
  input.erase(head_bytes_, bytes);
  body_bytes_ -= bytes;
}

bool RequestReader::read_head(net::InputBuffer& input) {
  // Some clients end a body with a line break that they did not count.
  while (input.view().starts_with("\r\n")) {
    input.consume(2);
    searched_ = 0;
  }
  const std::string_view bytes = input.view();
  // A head that arrives in many pieces is parsed again only when its end is there.
  const auto has = [&](std::string_view end) {
    return bytes.find(end, searched_) != std::string::npos;
  };
  const bool worth_parsing = bytes.size() > 1 && (searched_ == 0 || has("\n\r\n") || has("\n\n"));
  if (!worth_parsing || !parse_head(bytes)) {
    if (bytes.size() >= kMaxHeadBytes) throw head_too_large();
    searched_ = bytes.size() - std::min<std::size_t>(bytes.size(), 2);
    return false;
  }
  if (head_bytes_ > kMaxHeadBytes) throw head_too_large();
  body_bytes_ = request_.announced_bytes;
  if (request_.is_chunked) {
    chunks_ = std::make_unique<ChunkParser>();
    error_code error;
    chunks_->feed(bytes.substr(0, head_bytes_), error);
  }
  return true;
}

bool RequestReader::parse_head(std::string_view bytes) {
  if (const std::size_t size = known_.recognise(bytes, request_); size > 0) {
    head_bytes_ = size;
    return true;
  }
  known_.forget();
  request_ = {};
  HeadParser parser(request_, bytes);
  error_code error;
  const std::size_t used = parser.feed(bytes, error);
  if (needs_more(error) || !parser.is_header_done()) return false;
  head_bytes_ = used;
  request_.announced_bytes = parser.content_length().value_or(0);
  request_.is_chunked = parser.chunked();
  request_.keep_alive = parser.keep_alive();
  if (parser.lengths == 1) known_.remember(bytes.substr(0, used), parser.length, request_);
  return true;
}

bool RequestReader::read_chunks(net::InputBuffer& input) {
  char* body = input.data().data() + head_bytes_;
  chunks_->out = body + body_bytes_;
  std::string_view rest = input.view().substr(head_bytes_ + body_bytes_);
  // Beast 1.81 asserts if it is given a part of the shortest body, twice.
  if (body_bytes_ == 0 && rest.size() < std::string_view("0\r\n\r\n").size()) return false;
  error_code error;
  while (!rest.empty() && !chunks_->is_done() && !needs_more(error)) {
    rest.remove_prefix(chunks_->feed(rest, error));
  }
  // Beast puts no limit on a chunk's size line or on trailers.
  if (needs_more(error) && rest.size() > kMaxHeadBytes) throw head_too_large();
  body_bytes_ = static_cast<std::size_t>(chunks_->out - body);
  input.erase(head_bytes_ + body_bytes_, static_cast<std::size_t>(rest.data() - chunks_->out));
  return chunks_->is_done();
}

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return beast::iequals(left, right);
}

}  // namespace bloomgate::http
