#pragma once

#include <filesystem>

#include "config/config.h"

namespace bloomgate::config {

/// Applies a TOML file's settings and declared filters. Throws SettingError with file and line.
void read_toml_file(const std::filesystem::path& path, Config& config);

/// The setting with this flag name, in which underscores may stand for dashes; or null.
const Setting* find_setting(std::string name);

}  // namespace bloomgate::config
