#include "service/cli/arguments.h"

#include <algorithm>
#include <cstdlib>

#include "config/filter_settings.h"
#include "service/cli/commands.h"

namespace bloomgate::cli {

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>() : found->second;
}

std::string Arguments::text(std::string_view name) const {
  return has(name) ? given.find(name)->second.back() : "";
}

std::optional<config::Value> Arguments::find(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  return config::Value{std::string(name), text(name)};
}

std::string Arguments::filter_name(std::string_view name) const {
  config::check_filter_name(text(name));
  return text(name);
}

std::map<std::string, config::Value> Arguments::filter_settings() const {
  std::map<std::string, config::Value> settings;
  for (const Parameter& parameter : setting_parameters()) {
    if (!has(parameter.name)) continue;
    std::string setting(parameter.name.substr(2));
    std::ranges::replace(setting, '-', '_');
    settings.emplace(setting, *find(parameter.name));
  }
  return settings;
}

std::optional<config::Value> find_variable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return config::Value{name, text};
}

}  // namespace bloomgate::cli
