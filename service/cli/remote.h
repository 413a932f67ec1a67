#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "service/cli/arguments.h"
#include "service/client/http_client.h"

namespace bloomgate::cli {

/// The server said no. The message is its `detail`, fit for a terminal.
class Refusal : public std::runtime_error {
 public:
  Refusal(unsigned status, const std::string& detail)
      : std::runtime_error(detail), status_(status) {}

  [[nodiscard]] unsigned status() const { return status_; }

 private:
  unsigned status_;
};

/// The server that the flags and the environment name. Calls return only 2xx replies, and throw
/// Refusal or client::TransportError otherwise. Targets are those of docs/api.md.
class Remote {
 public:
  /// A probe sends no token, and without a URL asks the server that the environment configures.
  enum class Purpose : bool { kApi, kProbe };

  /// Throws config::SettingError. It does not connect yet.
  explicit Remote(const Arguments& arguments, Purpose purpose = Purpose::kApi);

  /// Sends the request once.
  client::Response call(client::Request request);
  /// The same for work whose time grows with the filters. Only --timeout itself limits the wait.
  client::Response call_slow(client::Request request);

  /// Sends a request that does no harm if it arrives twice. Failures are left to finish(), and the
  /// body must live until then.
  void begin(client::Request request);
  /// Repeats it for --retry-for while the server is lost, loading or overloaded. A server that was
  /// never reached is waited for only if that flag was given.
  client::Response finish();

  /// Whether the last request may have been carried out although no reply said so.
  [[nodiscard]] bool is_in_doubt() const { return is_in_doubt_; }

 private:
  void send();
  client::Response receive();
  [[nodiscard]] bool may_retry(std::chrono::steady_clock::time_point first_failure) const;

  client::HttpClient client_;
  std::optional<std::chrono::milliseconds> retry_for_;
  bool has_timeout_;

  client::Request request_;
  std::chrono::system_clock::time_point begun_at_;
  std::optional<client::TransportError> send_failure_;
  bool is_in_doubt_ = false;
  bool is_transient_ = false;
};

/// Such as "/v1/filters/NAME/add", for the `rest` "/add".
std::string filter_target(std::string_view name, std::string_view rest = "");

}  // namespace bloomgate::cli
