#include "config/config.h"

#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/format.h>

#include "config/machine.h"
#include "config/toml_file.h"

namespace bloomgate::config {
namespace {

constexpr std::string_view kPrefix = "BLOOMGATE_";
constexpr std::uint64_t kMiB = 1 << 20;

using Environment = std::map<std::string, std::string, std::less<>>;

Environment split_variables(const std::vector<std::string>& entries) {
  Environment environment;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    // Compose files and shells pass an unset variable as an empty one.
    if (equals == std::string::npos || equals + 1 == entry.size()) continue;
    environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

// Every pod gets these for each Service whose name starts with "bloomgate".
bool is_kubernetes_service_link(std::string_view name) {
  return name.ends_with("_SERVICE_HOST") || name.ends_with("_PORT") ||
         name.find("_PORT_") != std::string_view::npos;
}

// The commands that call a server read these (docs/cli.md), often in the server's own shell.
bool is_for_clients(std::string_view name) {
  return name == "BLOOMGATE_URL" || name == "BLOOMGATE_TOKEN" || name == "BLOOMGATE_CA_FILE";
}

// By setting name; later sources replace earlier ones.
using Inputs = std::map<std::string_view, Input>;

void collect_variables(const Environment& environment, Inputs& inputs) {
  const bool in_kubernetes = std::ranges::any_of(
      environment, [](const auto& variable) { return variable.first.ends_with("_SERVICE_HOST"); });
  for (const auto& [name, text] : environment) {
    if (!name.starts_with(kPrefix) || is_for_clients(name)) continue;
    if (in_kubernetes && is_kubernetes_service_link(name)) continue;
    std::string lower = name.substr(kPrefix.size());
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const Setting* setting = find_setting(lower);
    if (setting == nullptr) {
      throw SettingError(fmt::format("unknown setting {} in the environment", quote(name)));
    }
    inputs[setting->name] = {{name, text}, {}};
  }
}

std::filesystem::path default_data_dir(const Environment& environment) {
  // The XDG specification says to ignore a relative path.
  if (const auto state = environment.find("XDG_STATE_HOME");
      state != environment.end() && state->second.starts_with('/')) {
    return std::filesystem::path(state->second) / "bloomgate";
  }
  if (const auto home = environment.find("HOME"); home != environment.end()) {
    return std::filesystem::path(home->second) / ".local/state/bloomgate";
  }
  throw SettingError("neither XDG_STATE_HOME nor HOME is set; name a folder with --data-dir");
}

void size_to_machine(Config& config) {
  const Machine machine = inspect_machine();
  if (config.threads == 0) config.threads = machine.cores;
  if (config.max_memory == 0) {
    config.max_memory = std::max(machine.memory_bytes / 4 * 3, 36 * kMiB) - 32 * kMiB;
  }
  if (config.max_buffered == 0) {
    config.max_buffered = std::clamp(machine.memory_bytes / 8, 16 * kMiB, 1024 * kMiB);
  }
  // The first buffer of each connection is in no budget.
  if (config.max_connections == 0) {
    config.max_connections =
        std::clamp<std::uint64_t>(machine.memory_bytes / (kMiB / 4), 256, 10'000);
  }
  if (config.max_receipts == 0)
    config.max_receipts = std::clamp(machine.memory_bytes / 64, 2 * kMiB, 16 * kMiB);
}

void check_cluster(const Config& config) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) throw SettingError(what);
  };
  const Cluster& cluster = config.cluster;
  require(cluster.user.empty() == cluster.password_file.empty(),
          "--nats-user and --nats-password-file need each other");
  require(cluster.certificate_file.empty() == cluster.key_file.empty(),
          "--nats-cert and --nats-key need each other");
  require(cluster.node.has_value() == cluster.nodes.has_value(),
          "--node and --nodes need each other");
  require(!cluster.node || *cluster.node < *cluster.nodes, "--node must be less than --nodes");
  require(!cluster.node || !cluster.urls.empty(), "--node needs --nats");
  for (const Declaration& declaration : config.filters) {
    require(!declaration.follow || cluster.urls.empty(),
            "a node of a cluster cannot follow a filter; every node has them all");
    require(declaration.settings.partitions.value_or(0) == 0 || !cluster.urls.empty(),
            "a filter is declared with partitions, which need --nats");
  }
}

}  // namespace

Config load(const Sources& sources) {
  const Environment environment = split_variables(sources.environment);
  Inputs inputs;
  collect_variables(environment, inputs);
  for (const auto& [name, text] : sources.flags) {
    inputs[find_setting(name)->name] = {{"--" + name, text}, {}};
  }

  Config config;
  if (const auto file = inputs.find("config"); file != inputs.end()) {
    read_toml_file(file->second.as_text(), config);
  }
  for (const auto& [name, input] : inputs) find_setting(std::string(name))->set(config, input);

  if (config.no_auth && !config.token_file.empty()) {
    throw SettingError("--no-auth and --token-file contradict each other; drop one");
  }
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    throw SettingError("TLS needs both --tls-cert and --tls-key");
  }
  check_cluster(config);
  if (config.data_dir.empty()) config.data_dir = default_data_dir(environment);
  size_to_machine(config);
  return config;
}

}  // namespace bloomgate::config
