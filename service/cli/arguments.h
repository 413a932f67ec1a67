#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/values.h"

namespace bloomgate::cli {

/// What the command line says, by the names of a Command's parameters: "--fpr", "NAME".
struct Arguments {
  [[nodiscard]] bool has(std::string_view name) const { return given.contains(name); }
  /// Empty if it was not given.
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
  [[nodiscard]] std::optional<config::Value> find(std::string_view name) const;
  /// NAME, or another parameter that names a filter. Throws config::SettingError if it cannot.
  [[nodiscard]] std::string filter_name(std::string_view name = "NAME") const;
  /// The flags that are settings of a filter, as pairs of the setting's name and its value.
  [[nodiscard]] std::map<std::string, config::Value> filter_settings() const;

  /// A switch has the value "true".
  std::map<std::string, std::vector<std::string>, std::less<>> given;
};

/// An empty variable counts as unset.
std::optional<config::Value> find_variable(const char* name);

}  // namespace bloomgate::cli
