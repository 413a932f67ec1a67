#include <sys/un.h>

#include <algorithm>
#include <array>

#include "config/config.h"

namespace bloomgate::config {
namespace {

using namespace std::chrono_literals;

std::filesystem::path as_path(const Input& input) { return input.base / input.as_text(); }

Address as_address(const Input& input, const std::string& text) {
  const Value value{input.name, text};
  constexpr std::string_view kUnix = "unix:";
  Address address;
  if (text.starts_with(kUnix) && text != kUnix) {
    address.unix_path = input.base / text.substr(kUnix.size());
    if (address.unix_path.size() >= sizeof(sockaddr_un::sun_path)) {
      value.refuse("a socket path of at most 107 bytes");
    }
    return address;
  }
  const std::size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string::npos || text.find('/') != std::string::npos) {
    value.refuse("HOST:PORT, such as 127.0.0.1:7420, or unix:PATH");
  }
  const std::size_t bracket = text.starts_with('[') && text[colon - 1] == ']' ? 1 : 0;
  address.host = text.substr(bracket, colon - 2 * bracket);
  const Value port{"the port of " + input.name, text.substr(colon + 1)};
  address.port = static_cast<std::uint16_t>(port.as_count(0, 65535));
  return address;
}

std::vector<Address> as_addresses(const Input& input) {
  std::vector<Address> addresses;
  for (const std::string& item : input.as_list()) addresses.push_back(as_address(input, item));
  return addresses;
}

void set_fsync(Config& config, const Input& input) {
  if (input.text != "everysec" && input.text != "always") input.refuse("everysec or always");
  config.fsync_always = input.text == "always";
}

void set_idle_timeout(Config& config, const Input& input) {
  config.idle_timeout = input.as_duration(0ms) == 0ms ? 0ms : input.as_duration(10ms);
}

void set_log_level(Config& config, const Input& input) {
  const std::string& level = input.as_text();
  if (level != "debug" && level != "info" && level != "warn" && level != "error") {
    input.refuse("debug, info, warn or error");
  }
  config.log_level = level;
}

void set_log_format(Config& config, const Input& input) {
  if (input.text != "text" && input.text != "json") input.refuse("text or json");
  config.logs_json = input.text == "json";
}

void set_nats(Config& config, const Input& input) {
  config.cluster.urls = input.as_list();
  for (const std::string& url : config.cluster.urls) {
    // Without the text, which would show the password.
    if (url.find('@') != std::string::npos) {
      throw SettingError(input.name +
                         " takes no user or password, since any local user could read "
                         "them there; use --nats-user and --nats-password-file");
    }
    if (!url.starts_with("nats://") && !url.starts_with("tls://")) {
      input.refuse("URLs such as nats://127.0.0.1:4222 or tls://nats.example:4222");
    }
  }
}

// It becomes part of stream names and subjects.
void set_nats_name(Config& config, const Input& input) {
  const std::string& name = input.as_text();
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_';
  };
  if (name.empty() || name.size() > 63 || !std::ranges::all_of(name, is_plain)) {
    input.refuse("1 to 63 letters, digits, hyphens or underscores");
  }
  config.cluster.name = name;
}

std::uint32_t as_small_count(const Value& value, std::uint32_t least, std::uint32_t most) {
  return static_cast<std::uint32_t>(value.as_count(least, most));
}

void set_node(Config& config, const Input& input) {
  const std::string& text = input.as_text();
  const std::size_t hyphen = text.rfind('-');
  const bool is_pod_name = hyphen != std::string::npos && hyphen > 0;
  config.cluster.node =
      as_small_count({input.name, text.substr(is_pod_name ? hyphen + 1 : 0)}, 0, 9999);
}

constexpr auto kSettings = std::to_array<Setting>({
    {"listen", "ADDRESS...", "HOST:PORT or unix:PATH for the API [127.0.0.1:7420]",
     [](auto& to, auto& in) { to.listen = as_addresses(in); }},
    {"ops-listen", "ADDRESS...", "Serve only health and metrics here, without a token",
     [](auto& to, auto& in) { to.ops_listen = as_addresses(in); }},
    {"redis-listen", "ADDRESS...", "Serve the same filters in the Redis protocol here",
     [](auto& to, auto& in) { to.redis_listen = as_addresses(in); }},
    {"data-dir", "DIR", "Folder for the log and snapshots [~/.local/state/bloomgate]",
     [](auto& to, auto& in) { to.data_dir = as_path(in); }},
    {"fsync", "MODE", "Sync the log everysec, or always before a reply [everysec]", set_fsync},
    {"snapshot-interval", "TIME", "Time between snapshots [5m]",
     [](auto& to, auto& in) { to.snapshot_interval = in.as_duration(10ms); }},
    {"nats", "URL...", "Be a node of the cluster whose log is in these NATS servers", set_nats},
    {"nats-name", "NAME", "The cluster's name, which starts its streams and subjects [bloomgate]",
     set_nats_name},
    {"nats-replicas", "N", "NATS servers that keep each stream that this node creates [3]",
     [](auto& to, auto& in) { to.cluster.stream_replicas = as_small_count(in, 1, 5); }},
    {"nats-user", "NAME", "Log in to NATS as this user",
     [](auto& to, auto& in) { to.cluster.user = in.as_text(); }},
    {"nats-password-file", "FILE", "That user's password",
     [](auto& to, auto& in) { to.cluster.password_file = as_path(in); }},
    {"nats-creds", "FILE", "Log in with this NATS credentials file",
     [](auto& to, auto& in) { to.cluster.credentials_file = as_path(in); }},
    {"nats-ca", "FILE", "Require TLS to NATS, with a certificate from this authority (PEM)",
     [](auto& to, auto& in) { to.cluster.ca_file = as_path(in); }},
    {"nats-cert", "FILE", "Certificate chain (PEM) to show to NATS",
     [](auto& to, auto& in) { to.cluster.certificate_file = as_path(in); }},
    {"nats-key", "FILE", "Its private key (PEM)",
     [](auto& to, auto& in) { to.cluster.key_file = as_path(in); }},
    {"node", "N", "This node's number from 0, or a pod name that ends in it", set_node},
    {"nodes", "N", "Nodes that share the partitions [none: this node holds all]",
     [](auto& to, auto& in) { to.cluster.nodes = as_small_count(in, 1, 10'000); }},
    {"partition-copies", "N", "Nodes that hold each partition; with 0, this one holds none [2]",
     [](auto& to, auto& in) { to.cluster.partition_copies = as_small_count(in, 0, 10'000); }},
    {"threads", "N", "Network threads [the usable cores]",
     [](auto& to, auto& in) { to.threads = static_cast<unsigned>(in.as_count(1, 1024)); }},
    {"max-memory", "SIZE", "Budget for all filters [3/4 of the memory, less 32MiB]",
     [](auto& to, auto& in) { to.max_memory = in.as_size(); }},
    {"max-buffered", "SIZE", "Budget for requests and replies [1/8 of the memory, up to 1GiB]",
     [](auto& to, auto& in) { to.max_buffered = in.as_size(); }},
    {"max-receipts", "SIZE",
     "Memory for the results of idempotent requests; the rest go to disk [1/64 of the memory, up "
     "to 16MiB]",
     [](auto& to, auto& in) { to.max_receipts = std::min<std::uint64_t>(in.as_size(), 1 << 30); }},
    {"max-connections", "N", "Most open connections [4 for each MiB of memory, up to 10000]",
     [](auto& to, auto& in) { to.max_connections = in.as_count(1, 10'000'000); }},
    {"idle-timeout", "TIME",
     "Close a connection this long after its last request; 0 is never [5m; Redis clients that "
     "are authenticated or need no token: never]",
     set_idle_timeout},
    {"read-timeout", "TIME", "Time for a client to send a request [30s]",
     [](auto& to, auto& in) { to.read_timeout = in.as_duration(10ms); }},
    {"write-timeout", "TIME", "Time for a client to take a reply [30s]",
     [](auto& to, auto& in) { to.write_timeout = in.as_duration(10ms); }},
    {"no-auto-create", "", "Answer 404 to an add on an unknown filter",
     [](auto& to, auto& in) { to.no_auto_create = in.as_switch(); }},
    {"default-capacity", "N", "Capacity of filters that name none [1000000]",
     [](auto& to, auto& in) { to.defaults.set("capacity", in); }},
    {"default-fpr", "RATE", "Their target false-positive rate [0.01; counting and cuckoo: 1e-9]",
     [](auto& to, auto& in) { to.defaults.set("fpr", in); }},
    {"default-when-full", "MODE", "Whether they grow, reject or degrade [grow]",
     [](auto& to, auto& in) { to.defaults.set("when_full", in); }},
    {"default-kind", "KIND", "Whether they are bloom, counting or cuckoo filters [bloom]",
     [](auto& to, auto& in) { to.defaults.set("kind", in); }},
    {"default-window", "TIME", "Their sliding window",
     [](auto& to, auto& in) { to.defaults.set("window", in); }},
    {"default-normalize", "MODE", "Whether their keys are a url, text or none of these [none]",
     [](auto& to, auto& in) { to.defaults.set("normalize", in); }},
    {"default-max-memory", "SIZE", "Most memory for each of them",
     [](auto& to, auto& in) { to.defaults.set("max_memory", in); }},
    {"default-ttl", "TIME", "Delete each of them this long after it was made",
     [](auto& to, auto& in) { to.defaults.set("ttl", in); }},
    {"token-file", "FILE", "Bearer tokens, one a line: TOKEN [read|write|admin [NAME_PREFIX]]",
     [](auto& to, auto& in) { to.token_file = as_path(in); }},
    {"no-auth", "", "Ask for no token, even beyond loopback",
     [](auto& to, auto& in) { to.no_auth = in.as_switch(); }},
    {"allow-host", "NAME...", "Host names by which a server without tokens may be called",
     [](auto& to, auto& in) { to.allow_host = in.as_list(); }},
    {"tls-cert", "FILE", "Certificate chain (PEM) for every TCP listener",
     [](auto& to, auto& in) { to.tls_cert = as_path(in); }},
    {"tls-key", "FILE", "Its private key (PEM)",
     [](auto& to, auto& in) { to.tls_key = as_path(in); }},
    {"alert-webhook", "URL", "POST each alert here as it fires and resolves",
     [](auto& to, auto& in) { to.alert_webhook = in.as_text(); }},
    {"alertmanager", "URL", "Send the alerts to this Prometheus Alertmanager",
     [](auto& to, auto& in) { to.alertmanager = in.as_text(); }},
    {"log-format", "FORMAT", "text, or json for an object on each line [text]", set_log_format},
    {"log-level", "LEVEL", "debug, info, warn or error [info]", set_log_level},
    // Read by load() before the others.
    {"config", "FILE", "TOML file with these settings and declared filters",
     [](auto& /*to*/, auto& /*in*/) {}},
});

}  // namespace

std::span<const Setting> settings() { return kSettings; }

}  // namespace bloomgate::config
