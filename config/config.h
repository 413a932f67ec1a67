#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/filter_settings.h"

namespace bloomgate::config {

/// Where to listen: a Unix socket's path, or else a host and port.
struct Address {
  std::string unix_path;
  std::string host;
  std::uint16_t port = 0;
};

/// The filter on another server of which a declared filter is a copy.
struct Upstream {
  std::string url;
  std::filesystem::path token_file;
  std::filesystem::path ca_file;
  std::chrono::milliseconds interval = std::chrono::seconds(30);
  std::chrono::milliseconds max_staleness = std::chrono::minutes(10);
};

struct Declaration {
  std::string name;
  NamedSettings settings;
  /// An export to import if the filter is not stored.
  std::filesystem::path seed;
  /// Neither a start nor an add may create it empty.
  bool must_exist = false;
  /// With this, none of the three above is given.
  std::optional<Upstream> follow;
};

/// How a node reaches its cluster (docs/cluster.md).
struct Cluster {
  /// Empty for a single server.
  std::vector<std::string> urls;
  std::string name = "bloomgate";
  std::uint32_t stream_replicas = 3;
  std::string user;
  std::filesystem::path password_file;
  std::filesystem::path credentials_file;
  std::filesystem::path ca_file;
  std::filesystem::path certificate_file;
  std::filesystem::path key_file;

  /// Both or neither.
  std::optional<std::uint32_t> node;
  std::optional<std::uint32_t> nodes;
  std::uint32_t partition_copies = 2;

  [[nodiscard]] bool holds(std::uint32_t partition) const {
    const std::uint32_t all = nodes.value_or(1);
    return (node.value_or(0) + all - partition % all) % all < partition_copies;
  }
};

/// The settings of `bloomgate serve` (docs/configuration.md). An empty path or list means "off".
struct Config {
  std::vector<Address> listen{{.unix_path = "", .host = "127.0.0.1", .port = 7420}};
  std::vector<Address> ops_listen;
  std::vector<Address> redis_listen;
  std::filesystem::path data_dir;
  bool fsync_always = false;
  std::chrono::milliseconds snapshot_interval = std::chrono::minutes(5);
  Cluster cluster;

  unsigned threads = 0;
  std::uint64_t max_memory = 0;
  std::uint64_t max_buffered = 0;
  std::uint64_t max_receipts = 0;
  std::uint64_t max_connections = 0;
  /// Zero disables the timeout. If unset, each protocol uses its own default.
  std::optional<std::chrono::milliseconds> idle_timeout;
  std::chrono::milliseconds read_timeout = std::chrono::seconds(30);
  std::chrono::milliseconds write_timeout = std::chrono::seconds(30);

  bool no_auto_create = false;
  NamedSettings defaults;
  std::vector<Declaration> filters;

  std::filesystem::path token_file;
  bool no_auth = false;
  std::vector<std::string> allow_host;
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;

  std::string alert_webhook;
  std::string alertmanager;
  std::string log_level = "info";
  bool logs_json = false;
};

/// A value on its way into a Config.
struct Input : Value {
  /// Where relative paths start: the file's folder, or empty for the working directory.
  std::filesystem::path base;
};

/// One row of the table from which flags, variables and file keys are all made.
struct Setting {
  /// The flag, without its dashes.
  std::string_view name;
  /// For the help text. Empty for a switch; ends in "..." for a list, separated by commas.
  std::string_view value_name;
  std::string_view help;
  void (*set)(Config&, const Input&);
};

std::span<const Setting> settings();

struct Sources {
  /// Pairs of a Setting's name and its text.
  std::vector<std::pair<std::string, std::string>> flags;
  /// "NAME=value" strings.
  std::vector<std::string> environment;
};

/// Flags win over the environment, and that over the file that either names. Throws SettingError.
Config load(const Sources& sources);

}  // namespace bloomgate::config
