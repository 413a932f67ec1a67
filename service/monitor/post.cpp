#include "service/monitor/post.h"

#include <fmt/format.h>

#include "service/client/http_client.h"

namespace bloomgate::monitor {

void post_json(const client::Url& url, const std::string& json, const std::stop_token& stop) {
  constexpr std::chrono::seconds kTimeout{5};
  client::HttpClient receiver(
      url, {.deadline = std::chrono::steady_clock::now() + kTimeout, .stop = stop});
  const client::Response response =
      receiver.call({.method = "POST",
                     .target = url.target,
                     .headers = "Connection: close\r\nContent-Type: application/json\r\n",
                     .body = json,
                     .wants_only_status = true});
  if (!response.is_success()) {
    throw std::runtime_error(fmt::format("it answered with status {}", response.status));
  }
}

}  // namespace bloomgate::monitor
