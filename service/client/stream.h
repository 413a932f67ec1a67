#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "service/client/url.h"

namespace bloomgate::client {

/// No connection, no reply, or not a whole one. The other side may or may not have acted.
class TransportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Options {
  /// The certificates to trust, as PEM; empty for the system's.
  std::string ca_file;
  /// The longest wait for any progress.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  /// No wait goes on past this, or past a stop.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::stop_token stop;
  /// `ca_file` is the server's own certificate, which is then trusted under any host name.
  bool is_pinned = false;
};

/// Throws config::SettingError unless the file can be an Options::ca_file.
void check_ca_file(const std::string& path);

/// A blocking connection over TCP, TLS or a Unix socket. All calls throw TransportError, after
/// which the stream is of no further use.
class Stream {
 public:
  /// Verifies the certificate and its name. Throws config::SettingError for an unusable CA file.
  Stream(const Url& url, const Options& options);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// False if the other side has closed; what it sent before can still be read.
  [[nodiscard]] bool write(std::string_view bytes);
  /// Zero at the end.
  std::size_t read(std::span<char> buffer);
  /// Whether the other side has neither closed nor sent anything.
  [[nodiscard]] bool is_quiet() const;

  void set_timeout(std::chrono::milliseconds timeout);

 private:
  class Socket;
  std::unique_ptr<Socket> socket_;
};

}  // namespace bloomgate::client
