#pragma once

#include <string>
#include <vector>

namespace bloomgate::cli {

/// A command or a parameter, as far as a shell has to know it.
struct Completable {
  /// "add", "--file" or "NAME".
  std::string name;
  std::string help;
  /// As Parameter::value_name.
  std::string value_name;
  std::vector<Completable> parameters;
};

/// For "bash", "zsh" or "fish". Throws config::SettingError for any other.
std::string completion_script(const std::string& shell, const std::vector<Completable>& commands);

}  // namespace bloomgate::cli
