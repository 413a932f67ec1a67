#include <sstream>

#include "config/config.h"
#include "service/net/tokens.h"
#include "tests/fuzz/targets.h"

namespace bloomgate::fuzz {
namespace {

// A token gets a role only by standing first on a line, and errors show nothing of the file.
void run_tokens(std::string_view input) {
  const std::string token = "s3cr3t-token";
  try {
    const net::TokenTable table(input, "tokens");
    require(table.find("").role == net::Role::kNone);
    std::istringstream lines{std::string(input.substr(input.starts_with("\xef\xbb\xbf") ? 3 : 0))};
    bool is_listed = false;
    for (std::string line; std::getline(lines, line);) {
      line.erase(0, line.find_first_not_of(" \t\r"));
      is_listed = is_listed || line.substr(0, line.find_first_of(" \t\r")) == token;
    }
    require((table.find(token).role != net::Role::kNone) == is_listed);
  } catch (const config::SettingError& error) {
    require_printable(error.what());
    require(std::string_view(error.what()).find("s3cr3t") == std::string_view::npos);
  }
}

std::vector<std::string> token_seeds() {
  return {
      "s3cr3t-token\n",
      "\xef\xbb\xbf# all\r\n\n s3cr3t-token\tread team/ \r\nanother-token write\n12345678 admin"};
}

// The first byte picks a setting, and the rest is its value.
void run_settings(std::string_view input) {
  if (input.empty()) return;
  const auto settings = config::settings();
  const config::Setting& setting = settings[static_cast<std::uint8_t>(input[0]) % settings.size()];
  config::Config config;
  try {
    setting.set(config, {{"--it", std::string(input.substr(1))}, {}});
  } catch (const config::SettingError& error) {
    require_printable(error.what());
    return require(std::string_view(error.what()).find("--it") != std::string_view::npos);
  }
  const config::FilterSettings defaults = config.defaults.applied_to({});
  require(defaults.capacity >= 1 && defaults.capacity <= 10'000'000'000'000);
  require(defaults.fpr >= 1e-15 && defaults.fpr <= 0.5 && defaults.ttl.count() >= 0);
  require(config.snapshot_interval.count() > 0);
  require(config.max_connections > 0 || setting.name != "max-connections");
}

std::vector<std::string> setting_seeds() {
  std::vector<std::string> seeds;
  for (std::size_t setting = 0; setting < config::settings().size(); ++setting) {
    for (const char* value : {"1e3", "0.5%", "1.5 GiB", "36h", "true", "[::1]:80, unix:a"}) {
      seeds.push_back(static_cast<char>(setting) + std::string(value));
    }
  }
  return seeds;
}

}  // namespace

const Target kTokens{"tokens", run_tokens, token_seeds};
const Target kSettings{"settings", run_settings, setting_seeds};

}  // namespace bloomgate::fuzz
