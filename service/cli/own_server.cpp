#include "service/cli/own_server.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/config.h"
#include "service/cli/arguments.h"

namespace bloomgate::cli {
namespace {

config::Config listener_settings() {
  // The folder is of no interest, but its default would need HOME.
  config::Sources sources{.flags = {{"data-dir", "."}}};
  for (const char* name : {"BLOOMGATE_CONFIG", "BLOOMGATE_LISTEN", "BLOOMGATE_OPS_LISTEN",
                           "BLOOMGATE_TLS_CERT", "BLOOMGATE_TLS_KEY"}) {
    if (const auto value = find_variable(name)) {
      sources.environment.push_back(fmt::format("{}={}", name, value->as_text()));
    }
  }
  return config::load(sources);
}

// Those for probes come first, since they still answer when the others have too many connections.
config::Address choose_address(const config::Config& config) {
  for (const auto* addresses : {&config.ops_listen, &config.listen}) {
    const auto found = std::ranges::find_if(
        *addresses, [](const auto& one) { return !one.unix_path.empty() || one.port != 0; });
    if (found != addresses->end()) return *found;
  }
  throw config::SettingError("the server picks its own port; name it with --url");
}

std::string host_to_call(const std::string& listening_on) {
  if (listening_on == "0.0.0.0") return "127.0.0.1";
  if (listening_on == "::") return "[::1]";
  return listening_on.find(':') == std::string::npos ? listening_on : "[" + listening_on + "]";
}

}  // namespace

client::HttpClient client_of_own_server(client::Options options) {
  const config::Config config = listener_settings();
  const config::Address address = choose_address(config);
  const bool is_tls = !config.tls_cert.empty();
  client::Url url = client::Url::parse_server(
      "the server's address", address.unix_path.empty()
                                  ? fmt::format("{}://{}:{}", is_tls ? "https" : "http",
                                                host_to_call(address.host), address.port)
                                  : "unix:" + address.unix_path);
  url.target.clear();
  // A certificate is seldom made out to the loopback address.
  if (is_tls) {
    options.ca_file = config.tls_cert;
    options.is_pinned = true;
  }
  return {url, options};
}

}  // namespace bloomgate::cli
