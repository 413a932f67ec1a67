#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "service/client/stream.h"
#include "service/client/url.h"

namespace bloomgate::client {

struct Request {
  std::string_view method = "GET";
  std::string target;
  /// Further ones, each ending in CRLF.
  std::string headers;
  std::string_view body;

  /// In place of `body`: gives its pieces, and then an empty one. It is first called when the
  /// server has agreed to take a body.
  std::function<std::string_view()> upload;
  /// Without it, the upload is sent in chunks.
  std::optional<std::uint64_t> upload_bytes;
  /// Takes the body of a 2xx reply, piece by piece.
  std::function<void(std::string_view)> download;

  /// The reply's body is not waited for.
  bool wants_only_status = false;
  /// For the reply, in place of the client's own.
  std::optional<std::chrono::milliseconds> timeout;
};

struct Response {
  [[nodiscard]] bool is_success() const { return status / 100 == 2; }

  unsigned status = 0;
  /// Empty if the reply has none.
  std::string etag;
  /// At most 64 MiB; empty if it went to `download`.
  std::string body;
};

/// A blocking HTTP/1.1 client of one server, for one thread. It connects when it has to and keeps
/// the connection. It never repeats a request, and knows no redirects or proxies.
///
/// Calls throw TransportError, and pass on what `upload` and `download` throw. The client can be
/// used again afterwards.
class HttpClient {
 public:
  HttpClient(Url url, Options options);

  Response call(const Request& request);

  // The halves of call(), for a caller that has other work while the server does its own.
  void send(const Request& request);
  Response receive(const Request& request);

  [[nodiscard]] const Url& url() const { return url_; }
  [[nodiscard]] bool has_ever_connected() const { return has_ever_connected_; }

 private:
  [[nodiscard]] std::string head_of(const Request& request) const;
  bool send_upload(const Request& request);
  Response read_reply(const Request& request);
  bool read_more();

  Url url_;
  Options options_;
  std::unique_ptr<Stream> stream_;
  /// Received, and not yet parsed.
  std::string input_;
  /// False from the first byte of a request until the last one of its reply.
  bool is_reusable_ = false;
  bool is_request_whole_ = false;
  bool may_keep_alive_ = false;
  bool has_ever_connected_ = false;
};

}  // namespace bloomgate::client
